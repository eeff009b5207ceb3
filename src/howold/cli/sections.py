"""Help pages that list a command's own options first, and shared ones under headings of their own."""

from typing import Any

import click


class SectionOption(click.Option):
    """An option that `--help` lists under the heading `section`."""

    def __init__(self, *arguments: Any, section: str, **attributes: Any) -> None:
        super().__init__(*arguments, **attributes)
        self.section = section


class SectionedCommand(click.Command):
    @classmethod
    def of(cls, command: click.Command) -> "SectionedCommand":
        kept = ("context_settings", "callback", "params", "help", "epilog", "short_help", "no_args_is_help")
        return cls(command.name, **{name: getattr(command, name) for name in kept})

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                heading = option.section if isinstance(option, SectionOption) else "Options"
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
