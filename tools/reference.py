"""Writes docs/api.md from the docstrings, and docs/commands.md from `--help`. Run `python -m tools.reference`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

import howold
from howold.cli import commands

DOCS = Path(__file__).parent.parent / "docs"
API = {
    "Jobs": "estimate check compare explain bench score calibrate train",
    "Faces and checks": "Estimator Result Results Face Person Box Check Checks Decision Summary draw draw_video",
    "Results of other jobs": "Comparison Explanation Scores Report DryRun CalibrationResult TrainedModel",
    "Models": "load_model Model FunctionModel Calibrated Ensemble ViewAverage Answer Distribution Point",
    "Detectors, data sets and recipes": "load_detector Detector Detection read_dataset register_recipe",
    "Backends": "register_backend models.backend.Backend models.backend.Question models.backend.Reply "
    "models.backend.CallError models.backend.PassingError",
    "Errors": "HowoldError PictureError ModelError DataError StoppedError",
}
"""The names under `howold` that each section describes."""


def api_page() -> str:
    parts = ["# API reference", "Generated from the docstrings by `python -m tools.reference`."]
    parts.append("\n".join(f"- **{title}:** {', '.join(map(_link, names.split()))}" for title, names in API.items()))
    for title, names in API.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += _entry(name, resolve_name(f"howold.{name}"))
    return "\n\n".join(filter(None, parts)) + "\n"


def commands_page() -> str:
    """Sections of options that several commands share word for word are given once, at the end."""
    root = click.Context(commands, info_name="howold")
    helps = {}
    for name in commands.list_commands(root):
        command = commands.get_command(root, name)
        assert command
        context = click.Context(command, root, name, terminal_width=120, **command.context_settings)
        helps[name] = re.split(r"\n\n(?=\S)", command.get_help(context))
    shared = [section for section in helps["estimate"] if section in helps["calibrate"]]

    parts = ["# Command reference", "Generated from `--help` by `python -m tools.reference`."]
    for name, sections in helps.items():
        own = [section for section in sections if section not in shared]
        parts += [f"## howold {name}", _fenced("\n\n".join(own))]
        if titles := [f'"{section.splitlines()[0].rstrip(":")}"' for section in sections if section in shared]:
            parts.append(f"It also takes these [shared options](#shared-options): {', '.join(titles)}.")
    return "\n\n".join([*parts, "## Shared options", _fenced("\n\n".join(shared))]) + "\n"


PAGES = {"api.md": api_page, "commands.md": commands_page}


def _link(name: str) -> str:
    return f"[`{name.rpartition('.')[2]}`](#howold{name.replace('.', '').lower()})"


def _fenced(text: str) -> str:
    return f"```text\n{text}\n```"


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### howold.{name}"
    definition = _definition(value)
    docstring = ast.get_docstring(definition) or ""
    if inspect.isfunction(value) or "Args:" in docstring:
        yield _fenced(textwrap.fill(name + _parameters(value), 120, subsequent_indent="    "))
    yield _markdown(docstring)
    if isinstance(definition, ast.ClassDef):
        if bases := [base.__name__ for base in value.__mro__[1:] if base.__name__ in howold.__all__]:
            yield f"It extends {_link(bases[0])}."
        members = dict(_members(value, definition.body))
        items = [
            f"- `{key}`: {textwrap.indent(_markdown(text), '  ').lstrip()}" for key, text in members.items() if text
        ]
        if others := [f"`{key}`" for key, text in members.items() if not text]:
            items.append(f"- {', '.join(others)}")
        if items:
            yield "**Members:**\n\n" + "\n".join(items)


def _definition(value: Any) -> ast.ClassDef | ast.FunctionDef:
    definition = ast.parse(inspect.getsource(value)).body[0]
    assert isinstance(definition, ast.ClassDef | ast.FunctionDef)
    return definition


def _parameters(function: Any) -> str:
    """Returns the names and defaults, without the types, whose aliases would mean nothing to a reader."""
    given = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in given if parameter.name != "self"]
    return str(inspect.Signature(bare))


def _members(owner: type, body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    """Yields each public method, property and attribute with its docstring, which for an attribute follows it."""
    for node, following in pairwise([*body, None]):
        name, text = "", ""
        match node, following:
            case ast.FunctionDef(name="__init__", body=statements), _:
                yield from _members(owner, statements)
            case ast.FunctionDef() as method, _:
                name, text = method.name, ast.get_docstring(method) or ""
                name += _parameters(member) if callable(member := getattr(owner, name)) else ""
            case ast.AnnAssign(target=target) | ast.Assign(targets=[target]), ast.Expr(ast.Constant(str(docstring))):
                name, text = ast.unparse(target).removeprefix("self."), inspect.cleandoc(docstring)
            case ast.AnnAssign(target=ast.Name(id=field)) | ast.Assign(targets=[ast.Name(id=field)]), _:
                name = "" if f"    {field}: " in (inspect.getdoc(owner) or "") else field
        if name and not name.startswith("_"):
            yield name, text


def _markdown(docstring: str) -> str:
    """Turns the sections of a Google-style docstring into lists."""
    paragraphs = []
    for paragraph in docstring.split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        if title in ("Args", "Attributes", "Raises"):
            items = (" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?=    \S)", body))
            paragraph = f"**{title}:**\n\n" + "\n".join(f"- `{name}`: {text}" for name, text in items)
        elif title in ("Returns", "Yields"):
            paragraph = f"**{title}:** {' '.join(body.split())}"
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


if __name__ == "__main__":
    for file, page in PAGES.items():
        (DOCS / file).write_text(page(), encoding="utf-8")
