"""The `howold` command: one file per subcommand, each a thin wrapper over the library."""

import os
import sys
import warnings
from importlib import import_module
from typing import Any

import click
from PIL import Image

from howold.cli.sections import SectionedCommand
from howold.cli.text import print_notes
from howold.errors import HowoldError, StoppedError
from howold.media.formats import MAX_PIXELS
from howold.progress import printable

_NAMES = [
    "estimate",
    "check",
    "compare",
    "explain",
    "serve",
    "bench",
    "score",
    "train",
    "calibrate",
    "models",
    "methods",
]
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


class _Commands(click.Group):
    """Imports only the command that is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            return None
        return SectionedCommand.of(getattr(import_module(f"howold.cli.{cmd_name}"), cmd_name))

    def main(self, *arguments: Any, **options: Any) -> Any:
        """A failure of the system, such as a full disk, gets a message wherever it strikes: even in `--help`."""
        try:
            try:
                return super().main(*arguments, **options)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except OSError as error:
            _abandon_stdout()
            if isinstance(error, BrokenPipeError):
                sys.exit(_PIPE_CLOSED)
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
            sys.exit(printable(f"Error: {cause}"))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            _abandon_stdout()
            ctx.exit(_PIPE_CLOSED)
        except StoppedError as error:
            raise click.ClickException(printable(str(error))) from error
        except HowoldError as error:
            raise click.UsageError("\n".join(map(printable, str(error).split("\n")))) from error


def _abandon_stdout() -> None:
    """Otherwise Python complains at exit that it cannot flush standard output."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="howold", prog_name="howold")
def commands() -> None:
    """How old is this face? Real and apparent age from photos, offline, with honest uncertainty."""
    print_notes()
    # This process is ours, so howold's own pixel limit can stand in for Pillow's lower one,
    # and Pillow's remarks on odd metadata, which name no file, can be dropped.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # it refuses at twice this
    warnings.filterwarnings("ignore", module=r"PIL\.")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
