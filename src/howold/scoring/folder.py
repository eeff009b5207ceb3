"""A folder of results. Its manifest says which files howold wrote, and on what data, so that no other is replaced."""

import hashlib
import html
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from howold.datasets import DataSet
from howold.errors import DataError
from howold.files import check_replaceable, has_content, replace_together
from howold.scoring.run import PREDICTIONS_FILE, RUN_FILE, Run, load_run, run_json
from howold.scoring.sample_hashes import SampleHash, is_same_data, sample_hashes

MANIFEST_FILE = ".howold-results.json"
REPORT_FILES = ("report.html", "metrics.json", "tables.md", "tables.tex")
RUN_FILES = (RUN_FILE, PREDICTIONS_FILE)

_TITLE = re.compile(rb"""content="default-src 'none'[^>]*>\s*<title>Age estimation on (.*)</title>""")
# Version 0.1.0 wrote no manifest, so its files are known by what they hold.
_SIGNATURES = {
    "report.html": _TITLE.pattern,
    "metrics.json": rb'"cumulative_score"',
    RUN_FILE: rb'\A\{"format": \d+, "howold"',
    PREDICTIONS_FILE: rb"\Amodel,file,status,age,.*,tokens_out,cost\r?\n",
}
_SIGNATURES_BESIDE_A_REPORT = {
    "tables.md": rb"\A(\|[^\r\n]*\|[\r\n]+)+\Z",
    "tables.tex": rb"\A\\begin\{tabular\}\{lr*\}\s+\\toprule",
    **{
        f"{chart}.{suffix}": rb"Matplotlib"
        for chart in ("bars", "radar", "scatter", "cumulative", "effects", "cost", "by-*")
        for suffix in ("png", "svg", "pdf")
    },
}


@dataclass
class _Manifest:
    files: dict[str, list[str]] = field(default_factory=dict)
    """Each file's hash, and its predecessor's, in case a kill came between the manifest and the file."""
    command: str | None = None
    """The one that made the run, if the folder holds a run."""
    data_name: str | None = None
    scored: list[SampleHash] = field(default_factory=list)
    trained_on: list[SampleHash] = field(default_factory=list)


def check_folder(folder: Path, data: DataSet, command: str | None = None, trained_on: DataSet | None = None) -> None:
    """Raises if a report on `data`, or a whole run by `command`, would replace anything but this job's own results."""
    if folder.is_file():
        raise DataError(f"{folder} is a file; results need a folder")
    manifest = _read_manifest(folder)
    _check_files(folder, manifest, [*REPORT_FILES, *(RUN_FILES if command else ())])
    if not any((folder / name).exists() for name in (*REPORT_FILES, *RUN_FILES)):
        return
    if command and manifest.command not in (None, command):
        other = f"a run of howold {manifest.command}"
    elif not (is_same_data(data, manifest.scored) if manifest.scored else manifest.data_name in (None, data.name)):
        other = f"results on other data ({manifest.data_name})"
    elif trained_on and manifest.trained_on and not is_same_data(trained_on, manifest.trained_on):
        other = "the results of training on other data"
    else:
        return
    raise DataError(f"{folder} holds {other}; give --out another folder, or move that one")


def save_run(run: Run, predictions: str, folder: Path, command: str, trained_on: DataSet | None = None) -> None:
    manifest = _read_manifest(folder)
    manifest.command, manifest.trained_on = command, sample_hashes(trained_on) if trained_on else []
    files = {RUN_FILE: run_json(run), PREDICTIONS_FILE: predictions}
    _save(folder, manifest, files, run.dataset, answered=any(model.answered for model in run.models.values()))


def save_report(files: Mapping[str, str | bytes], folder: Path, data: DataSet, *, answered: bool) -> None:
    """`answered` says whether any model answered anything."""
    check_folder(folder, data)
    _save(folder, _read_manifest(folder), files, data, answered=answered)


def _save(
    folder: Path, manifest: _Manifest, files: Mapping[str, str | bytes], data: DataSet, *, answered: bool
) -> None:
    _check_files(folder, manifest, files)
    if not answered and any(has_content(folder / name) for name in files):
        raise DataError(f"no picture was answered, so the earlier results in {folder} are kept")
    contents = {
        folder / name: content.encode(errors="backslashreplace") if isinstance(content, str) else content
        for name, content in files.items()
    }
    for path, content in contents.items():
        manifest.files[path.name] = [_hash(content), *([_hash(path.read_bytes())] if path.exists() else [])]
    manifest.data_name, manifest.scored = data.name, sample_hashes(data)
    folder.mkdir(parents=True, exist_ok=True)
    replace_together({folder / MANIFEST_FILE: json.dumps(asdict(manifest)).encode()} | contents)


def _check_files(folder: Path, manifest: _Manifest, names: Iterable[str]) -> None:
    for name in names:
        check_replaceable(
            folder / name,
            lambda path: _hash(path.read_bytes()) in manifest.files.get(path.name, ()),
            "as howold left it" if name in manifest.files else "from howold",
        )


def _read_manifest(folder: Path) -> _Manifest:
    if not (path := folder / MANIFEST_FILE).exists():
        return _infer_manifest(folder)
    try:
        fields = json.loads(path.read_bytes())
        lists = {key: [SampleHash(*hashes) for hashes in fields[key]] for key in ("scored", "trained_on")}
        return _Manifest(**fields | lists)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"cannot read {path}, so give --out another folder or delete that file: {error}") from error


def _infer_manifest(folder: Path) -> _Manifest:
    def recognised(signatures: dict[str, bytes]) -> dict[str, list[str]]:
        return {
            path.name: [_hash(content)]
            for pattern, signature in signatures.items()
            for path in folder.glob(pattern)
            if path.is_file() and re.search(signature, content := path.read_bytes())
        }

    manifest = _Manifest(recognised(_SIGNATURES))
    if "report.html" in manifest.files and (title := _TITLE.search((folder / "report.html").read_bytes())):
        manifest.files |= recognised(_SIGNATURES_BESIDE_A_REPORT)
        manifest.data_name = html.unescape(title[1].decode(errors="replace"))
    if RUN_FILE in manifest.files:
        run = load_run(folder)
        manifest.command = "bench" if "models" in run.settings else "train"
        manifest.data_name, manifest.scored = run.dataset.name, sample_hashes(run.dataset)
    return manifest


def _hash(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()  # Git may change the line ends
