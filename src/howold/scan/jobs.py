"""`howold.estimate` and `howold.check`."""

import os
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import IO, Any, overload

from PIL import Image

from howold.ages import FALSE_ACCEPT_RATE
from howold.ages.arguments import read_age_limit, several, whole_number
from howold.ages.evidence import check_limit, check_rate
from howold.ages.shares import read_share
from howold.errors import DataError, HowoldError
from howold.media.file_lists import FileList
from howold.media.inputs import STREAM, Input, Inputs
from howold.models import DEFAULT, ModelLike
from howold.pipeline import Check, Result
from howold.pipeline.rows import CheckLayout, Layout, RowLayout
from howold.scan.local import LocalScan
from howold.scan.output import choose_format
from howold.scan.results import Checks, Results, Summary

PART_SIZE = 250

_Path = str | os.PathLike[str]


@overload
def estimate(source: Inputs | None = ..., model: ModelLike = ..., *, output: _Path, **options: Any) -> Summary: ...
@overload
def estimate(source: Image.Image, model: ModelLike = ..., *, output: None = ..., **options: Any) -> Result: ...
@overload
def estimate(
    source: _Path | bytes | IO[bytes], model: ModelLike = ..., *, output: None = ..., **options: Any
) -> Result | Any: ...
@overload
def estimate(
    source: Inputs | None = ..., model: ModelLike = ..., *, output: None = ..., **options: Any
) -> Results | Any: ...
def estimate(
    source: Inputs | None = None,
    model: ModelLike = DEFAULT,
    *,
    over: int | str | Iterable[int | str] = (),
    false_accept_rate: float | str = FALSE_ACCEPT_RATE,
    distribution: bool = False,
    per_frame: bool = False,
    thorough: bool | None = None,
    files_from: _Path | None = None,
    output: _Path | None = None,
    format: str | None = None,
    draw: _Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    part_size: int = PART_SIZE,
    **options: Any,
) -> Result | Results | Summary:
    """Estimates the age of every face in pictures and videos.

    Args:
        source: A picture (a path, bytes, a binary file, a data URL, a PIL image, an array or a tensor), a video, a
            folder, a tar, zip or Parquet file, or "-" for standard input. It can also be an iterable of those or of
            `(key, picture)` pairs, a dict of pictures, or a data frame.
        model: "default", "accurate", "open", a model file, "BACKEND:NAME", a `Model`, or a function from a PIL image
            to an age.
        over: Age limits. Each adds a face's probability of being that old or older, and its decision, to the records.
        false_accept_rate: The largest share of people just under a limit who may be called over it.
        distribution: Whether the records have the probability of each age from 0 to 100.
        per_frame: Whether a video has a record for each sampled frame that shows a person.
        thorough: Whether to search for small and unclear faces too. By default, only with `over`.
        files_from: A text file with one path on each line, or "-" for standard input.
        output: A file for the rows, "-" for standard output, or with `ray` a folder. The rows then do not stay in
            memory, and repeating an interrupted call resumes it.
        format: "csv", "json", "jsonl", "parquet" or "table". By default, as the suffix of `output` says.
        draw: A folder for labelled copies.
        workers: How many pictures to work on at once. By default, one for each core.
        ray: The address of a running Ray cluster to work on, or "auto". It needs `output`.
        part_size: With `ray`, roughly how many pictures go to each file of results.
        options: Those of `Estimator`, such as `level`, `detector`, `cropped` or `device`. One picture also
            takes the `boxes` and `landmarks` of `Estimator.estimate`.

    Returns:
        A `Result` for one picture or video, `Results` for anything that can hold several, or with `output` a `Summary`.

    Raises:
        PictureError: if a single picture cannot be read. Among several, that input's result has an `error` instead.
        HowoldError: if an option is wrong, the model cannot be loaded, or `output` is someone else's file.
    """
    limits = tuple(dict.fromkeys(map(read_age_limit, several(over))))
    check_rate(rate := read_share(false_accept_rate))
    layout = RowLayout(limits, rate, distribution, per_frame=per_frame)
    options |= {"model": model, "thorough": bool(limits) if thorough is None else thorough}
    found = _scan(source, layout, files_from, output, format, draw, workers, ray, part_size, options)
    return found if isinstance(found, Result | Summary) else Results(found)


@overload
def check(
    source: Inputs | None = ..., over: float | str = ..., model: ModelLike = ..., *, output: _Path, **options: Any
) -> Summary: ...
@overload
def check(
    source: Image.Image, over: float | str, model: ModelLike = ..., *, output: None = ..., **options: Any
) -> Check: ...
@overload
def check(
    source: _Path | bytes | IO[bytes], over: float | str, model: ModelLike = ..., *, output: None = ..., **options: Any
) -> Check | Any: ...
@overload
def check(
    source: Inputs | None = ..., over: float | str = ..., model: ModelLike = ..., *, output: None = ..., **options: Any
) -> Checks | Any: ...
def check(
    source: Inputs | None = None,
    over: float | str | None = None,
    model: ModelLike = DEFAULT,
    *,
    false_accept_rate: float | str = FALSE_ACCEPT_RATE,
    files_from: _Path | None = None,
    output: _Path | None = None,
    format: str | None = None,
    draw: _Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    part_size: int = PART_SIZE,
    **options: Any,
) -> Check | Checks | Summary:
    """Decides whether everyone in each picture or video is `over` years old or older.

    Args:
        source: Anything that `estimate` takes.
        over: The age limit, such as 18. It is required.
        model: "default", "accurate", a model file, or any other model that has evidence for age checks.
        false_accept_rate: The largest share of people in the five years under the limit who may pass.
        files_from: A text file with one path on each line, or "-" for standard input.
        output: A file for the rows, "-" for standard output, or with `ray` a folder. The rows then do not stay in
            memory, and repeating an interrupted call resumes it.
        format: "csv", "json", "jsonl", "parquet" or "table". By default, as the suffix of `output` says.
        draw: A folder for labelled copies.
        workers: How many pictures to work on at once. By default, one for each core.
        ray: The address of a running Ray cluster to work on, or "auto". It needs `output`.
        part_size: With `ray`, roughly how many pictures go to each file of results.
        options: Those of `Estimator`, apart from `thorough`, since a check always is.

    Returns:
        A `Check` for one picture or video, `Checks` for anything that can hold several, or with `output` a `Summary`.
        Each is true only if there was an input and every decision is `over`.

    Raises:
        PictureError: if a single picture cannot be read. Among several, that input is `undetermined` instead.
        HowoldError: if an option is wrong, the model cannot be loaded, or `output` is someone else's file.
    """
    if over is None:
        raise TypeError("a check needs an age limit, such as over=18")
    if "thorough" in options:
        raise TypeError("a check is always thorough, so it takes no such option")
    limit = over if isinstance(over, float) and not over.is_integer() else read_age_limit(over)
    layout = CheckLayout(limit, read_share(false_accept_rate))
    check_limit(layout.over, layout.false_accept_rate)
    options |= {"model": model, "thorough": True, "age_check": (layout.over, layout.false_accept_rate)}
    found = _scan(source, layout, files_from, output, format, draw, workers, ray, part_size, options)
    if isinstance(found, Summary):
        return found
    return layout.check(found) if isinstance(found, Result) else Checks(map(layout.check, found))


def _scan(
    source: Inputs | None,
    layout: Layout,
    files_from: _Path | None,
    output: _Path | None,
    format: str | None,
    draw: _Path | None,
    workers: int | None,
    ray: str | None,
    part_size: int,
    options: dict[str, Any],
) -> Result | list[Result] | Summary:
    workers = None if workers is None else whole_number("workers", workers, 1)
    part_size = whole_number("part_size", part_size, 1)
    options |= {
        name: read_share(options[name]) for name in ("level", "min_score") if isinstance(options.get(name), str)
    }
    sources = _sources(source, files_from)
    locations = {name: given for name in ("boxes", "landmarks") if (given := options.pop(name, None)) is not None}
    output = None if output is None else os.fspath(output)
    if locations and (output or ray):
        raise DataError("boxes and landmarks belong to one picture, so they cannot go with output or ray")
    if ray is not None:
        from howold.scan.on_cluster import scan_on_cluster

        if draw:
            raise HowoldError("--draw cannot go with --ray")
        return scan_on_cluster(ray, sources, output, format, layout, workers, part_size=part_size, **options)
    folder, file = Path(draw) if draw else None, None if output in (None, "-") else Path(output or "")
    if output is None and format is None:
        with closing(LocalScan(sources, layout, folder, workers, options)) as scan:
            return scan.collect(locations)
    if output is None:
        raise HowoldError('format needs output: a file, or "-" for standard output')
    format = choose_format(format, file)
    if "distribution" in layout.columns and format == "table":
        raise HowoldError("a table has no room for --distribution; add --format json, jsonl or csv")
    with closing(LocalScan(sources, layout, folder, workers, options)) as scan:
        return scan.write(file, format)


def _sources(source: Any, files_from: _Path | None) -> Any:
    """Returns the inputs, with standard input in place of "-", and the listed files after them."""
    is_list = isinstance(source, list | tuple)
    named = list(source) if is_list else [] if source is None else [source]
    dashes = [number for number, one in enumerate(named) if isinstance(one, str) and one == "-"]
    if len(dashes) + (files_from == "-") > 1:
        raise HowoldError("standard input can be read only once, so give - only once")
    for number in dashes:
        named[number] = Input(sys.stdin.buffer, STREAM)
    if files_from is not None:
        return FileList(files_from, named)
    if source is None:
        raise TypeError("give a source, such as a picture or a folder, or files_from")
    return named if is_list else named[0]
