"""`howold.compare`: from photos, folders or a table to the change in apparent age."""

import os
from collections.abc import Iterable
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

from howold.ages.distribution import check_level
from howold.ages.shares import read_share
from howold.datasets.table import TableLike
from howold.errors import DataError, needs_extra
from howold.faces import DetectorLike
from howold.media import Source
from howold.media.folders import OnSkip, is_folder
from howold.media.new_files import check_destination
from howold.media.skips import SkipReport
from howold.models import DEFAULT, ModelLike
from howold.pipeline import Estimator
from howold.progress import note, track, warn
from howold.studies.compare import comparison
from howold.studies.compare.comparison import CHART_SUFFIXES, Comparison
from howold.studies.compare.design import Design, as_path, from_paths, from_pictures, from_table
from howold.studies.compare.noise import check_noise

Side = Source | Iterable[Source]


def compare(
    before: Side | None = None,
    after: Side | None = None,
    model: ModelLike = DEFAULT,
    *,
    one_person: bool | None = None,
    study: bool = False,
    control: tuple[Side, Side] | None = None,
    table: TableLike | None = None,
    control_group: str | None = None,
    by: str | None = None,
    level: float | str | None = None,
    noise: float | str | None = None,
    separate_occasions: bool = False,
    cropped: bool = False,
    chart: str | os.PathLike[str] | None = None,
    detector: DetectorLike = None,
    **settings: Any,
) -> Comparison:
    """Measures the change in apparent age between before and after, for one person or for a study of many.

    Args:
        before: A photo, a folder, a picture in memory, or a list of photos. With `table`, the folder of its photos.
        after: The same, after the change.
        model: Any model that `load_model` takes.
        one_person: All the photos show one person. By default they do, except in folders whose file names match.
        study: The photos show many people. Folders are paired by file name, and lists by position.
        control: The before and after folders, or lists, of a control group.
        table: A table file or data frame with the columns before and after, and optionally person and group.
        control_group: The name of the table's control group, unless it is control, placebo or sham.
        by: A column of the table by which to compare apparent minus true age.
        level: The confidence level, as 0.9 or "90%". By default 0.9 for one person, and 0.95 for a study.
        noise: The standard deviation in years between photos of an unchanged person, in place of the default.
        separate_occasions: Each of one person's photos is from another day, so their noise averages out in full.
        cropped: Take each picture's large central face, even if the detector sees none.
        chart: Save a chart here, as PNG, SVG or PDF. No existing file is replaced.
        detector: Any detector that `load_detector` takes.
        settings: The model's options, as for `load_model`.

    Returns:
        The changes with their intervals. Photos that could not be used are in its `left_out`, and results that
        could not be given are in its `faults`.

    Raises:
        DataError: if the arguments contradict each other, or do not say which photos belong together.
        ModelError: if the model or the detector cannot be loaded.
    """
    try:
        level, noise = None if level is None else read_share(level), None if noise is None else float(noise)
        check_noise(noise)
        if level is not None:
            check_level(level)
    except ValueError as error:
        raise DataError(str(error)) from error
    if study and one_person:
        raise DataError("give --one-person or --study, not both")
    if chart is not None:
        check_chart(chart)
    skipped = SkipReport()
    design = _design(before, after, False if study else one_person, control, table, control_group, by, skipped.add)
    if separate_occasions and len(design.subjects) > 1:
        raise DataError("--separate-occasions is for one person, and this is a study; see --one-person")

    estimator, sources = Estimator(model, detector=detector, cropped=cropped, **settings), design.sources
    with closing(track(estimator.stream(sources), len(sources))) as results:
        found = comparison.compare(design, results, level=level, noise=noise, separate_occasions=separate_occasions)
    skipped.report()
    for text in found.notes:
        note(text)
    for text in (*(f"Left out {photo.file}: {photo.message}" for photo in found.left_out), *found.faults):
        warn(text)
    if chart is not None and found.has_results:
        found.save_chart(chart)
    return found


def check_chart(path: str | os.PathLike[str]) -> Path:
    """Returns the path if a chart can be saved there, so that nothing is spent before a refusal."""
    with needs_extra("bench"):
        import_module("howold.studies.compare.chart")
    return check_destination(path, CHART_SUFFIXES)


def _design(
    before: Side | None,
    after: Side | None,
    one_person: bool | None,
    control: tuple[Side, Side] | None,
    table: TableLike | None,
    control_group: str | None,
    by: str | None,
    on_skip: OnSkip,
) -> Design:
    if control is not None and not (isinstance(control, tuple | list) and len(control) == 2):
        raise DataError("control must be a pair: the control group's before and after")
    sides = [side for side in (before, after, *(control or ())) if side is not None]
    paths = [path for side in sides if (path := as_path(side))]
    if missing := [path for path in paths if not os.path.exists(path)]:  # noqa: PTH110 (Path.exists can raise)
        raise DataError(f"{missing[0]} does not exist")
    if table is not None:
        if control or one_person is not None:
            raise DataError("a --table itself says who is who, and in which group")
        if sides and sum(map(is_folder, paths)) != 2:
            raise DataError("with --table, give the two folders that hold its photos, or none")
        folders = (paths[0], paths[1]) if sides else None
        return from_table(table, folders, by=by, control=control_group, on_skip=on_skip)
    if before is None or after is None:
        raise DataError("give BEFORE and AFTER, each a photo or a folder, or a --table")
    if by or control_group:
        raise DataError("--by and --control-group need a --table")
    if len(paths) < len(sides):
        return from_pictures(before, after, one_person=one_person, control=control, on_skip=on_skip)
    control_paths = (paths[2], paths[3]) if control else None
    return from_paths(paths[0], paths[1], one_person=one_person, control=control_paths, on_skip=on_skip)
