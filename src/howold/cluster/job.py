"""A job for a cluster: what to read, how to judge it, and where the rows go."""

import logging
import os
from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import ray

from howold.cluster.parts import Part, split
from howold.cluster.results import FORMATS, PartFolder
from howold.cluster.storage import locate, locate_inputs
from howold.cluster.worker import Worker
from howold.errors import HowoldError, StoppedError
from howold.media.formats import OnSkip, ignore_skip
from howold.media.inputs import Inputs
from howold.models import DEFAULT, Settings
from howold.models.registry import open_model
from howold.models.shipped import SHIPPED
from howold.pipeline.identity import describe_options
from howold.pipeline.rows import Layout, Row


class Finished(NamedTuple):
    """A part that is in the output folder."""

    kept: bool
    """It was there already."""
    failures: int
    inputs: int
    passed: int


class Job:
    """Takes any inputs or URIs, and the options of `Estimator`. Call `plan`, then `run` while `joined`."""

    def __init__(
        self,
        inputs: Inputs,
        output: str,
        format: str,
        layout: Layout,
        *,
        part_size: int,
        **options: Any,
    ) -> None:
        if format not in FORMATS:
            raise HowoldError(f"a cluster writes {' or '.join(FORMATS)}, not {format}")
        self._options = _for_workers(options)
        self._inputs, self._part_size = locate_inputs(inputs), part_size
        self._results = PartFolder(locate(output), format, layout)
        self.parts: list[Part] = []

    def plan(self, on_skip: OnSkip = ignore_skip) -> int:
        """Lists the inputs and readies the output folder. Returns how many old parts it set aside as outdated."""
        self._results.claim(self._description())
        self._results.remove_drafts()
        self.parts = [
            part for n, source in enumerate(self._inputs) for part in split(source.entries(on_skip), n, self._part_size)
        ]
        video, keys = any(part.has_video for part in self.parts), any(part.has_keys for part in self.parts)
        layout = self._results.layout.with_inputs(video=video, keys=keys)
        self._results = replace(self._results, layout=layout)
        return self._results.keep_only(part.name for part in self.parts)

    def run(self, workers: int | None = None) -> Iterator[Finished]:
        """Yields each part as it finishes, by default with a worker on each core or, for a GPU `device`, each GPU."""
        if not ray.is_initialized():  # Ray Data would start a cluster of its own
            raise HowoldError("join a cluster first: with howold.cluster.joined(ADDRESS)")
        if not self.parts:
            return
        on_gpu = self._options.get("device") not in (None, "cpu")
        resource = "GPU" if on_gpu else "CPU"
        if not (workers := workers or int(ray.cluster_resources().get(resource, 0))):
            raise HowoldError(f"the cluster has no {resource}; if it will grow on demand, give --workers")
        parts = ray.data.from_items([part._asdict() for part in self.parts], override_num_blocks=len(self.parts))
        _quieten(parts.context)
        outcomes = parts.map_batches(
            Worker,
            fn_constructor_args=(self._inputs, self._results, self._options),
            compute=ray.data.ActorPoolStrategy(size=min(workers, len(self.parts))),
            batch_size=1,
            num_cpus=1,
            num_gpus=int(on_gpu),
        )
        try:
            for outcome in outcomes.iter_rows():
                if outcome["problem"]:
                    raise StoppedError(f"a worker: {outcome['problem']}")
                yield Finished(*(outcome[name] for name in Finished._fields))
        except ray.exceptions.RayError as error:
            raise StoppedError(f"Ray; finished parts are kept for a rerun. {error}") from error
        self._results.remove_drafts()

    def rows(self) -> Iterator[Row]:
        """Yields the rows of a finished job, in the order of its inputs."""
        return (row for part in self.parts for row in self._results.rows(part.name))

    def _description(self) -> dict[str, Any]:
        """Returns all that decides the rows and their parts, besides the files themselves."""
        job = {"inputs": [source.name for source in self._inputs], "format": self._results.format}
        options = describe_options(self._options | {"device": None})  # a job may go on with other machines
        return job | {"part_size": self._part_size} | asdict(self._results.layout) | options


def _for_workers(options: dict[str, Any]) -> dict[str, Any]:
    """Refuses what is safe only within one process."""
    model = options.get("model", DEFAULT)
    if options.get("store"):
        raise HowoldError("--store is one machine's file, so it cannot go with --ray; finished parts are kept anyway")
    settings = {field.name: options[field.name] for field in fields(Settings) if field.name in options}
    if open_model(model, replace(Settings.of(settings), device=None)).is_paid:  # the driver need not have the GPU
        raise HowoldError(
            f"{model} may cost money, and on a cluster neither --max-cost nor --rate would hold, and a lost "
            "worker's calls would be paid twice; run it without --ray, and raise --concurrency for speed"
        )
    named = {name: options.get(name) for name in ("model", "detector") if options.get(name) not in (*SHIPPED, "yunet")}
    paths = {name: Path(value) for name, value in named.items() if isinstance(value, str | os.PathLike)}
    return options | {"model": model} | {name: str(path.absolute()) for name, path in paths.items() if path.is_file()}


def _quieten(context: "ray.data.DataContext") -> None:
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
