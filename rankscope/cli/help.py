"""Lays `--help` out as plain text, which greps and pastes, without the Python types that Typer's own would show.

A docstring's first line is the command's summary. A paragraph whose first line ends in a colon is not wrapped.
"""

import inspect
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

# Typer keeps the types of a context, a parameter and a formatter private, so they are `Any` here.

_CHOICES = re.compile(r"[\w-]+(?:\|[\w-]+)+")
_FLAGS_WIDTH = 26


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_argument(one) for one in self.params if one.param_type_name == "argument")]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_description(self.help, formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_sections(_parameter_rows(self, ctx), formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            error.message = error.message.removeprefix("Value error, ")  # pydantic's words
            if error.message == "No such option: --json":
                error.message += ". Did you mean --format json?"
            raise


class Group(TyperGroup):
    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_description(self.help, formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        commands = [(_section(one, "Commands"), name, summary_of(one)) for name, one in self.commands.items()]
        _write_sections([*commands, *_parameter_rows(self, ctx)], formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if ctx.parent is None and args[0] not in self.commands and os.path.lexists(args[0]):
            ctx.fail(f"No such command {args[0]!r}. To diagnose that path, put `diagnose` before it.")
        return super().resolve_command(ctx, args)


def use_plain_help(app: typer.Typer) -> None:
    """For every command under `app`, once they have all been added."""
    app.rich_markup_mode = None
    app.info.cls = Group
    for command in app.registered_commands:
        if command.cls is TyperCommand:
            command.cls = Command
    for group in app.registered_groups:
        assert group.typer_instance
        use_plain_help(group.typer_instance)


def summary_of(command: Any) -> str:
    return inspect.cleandoc(command.help or "").partition("\n")[0]


def _write_description(text: str | None, formatter: Any) -> None:
    for paragraph in inspect.cleandoc(text or "").split("\n\n"):
        formatter.write_paragraph()
        if paragraph.partition("\n")[0].endswith(":"):
            formatter.write(f"{paragraph}\n")
        else:
            formatter.write(f"{textwrap.fill(paragraph, formatter.width, break_on_hyphens=False)}\n")


def _write_sections(rows: Iterable[tuple[str, str, str]], formatter: Any) -> None:
    sections = defaultdict(list)
    for section, term, meaning in rows:
        sections[section].append((term, meaning))
    for section, terms in sections.items():
        # The formatter's own list would break a flag at its hyphen.
        width = max((len(term) for term, _ in terms if len(term) <= _FLAGS_WIDTH), default=0) + 4
        formatter.write(f"\n{section}:\n")
        for term, meaning in terms:
            lines = textwrap.wrap(meaning, formatter.width - width, break_on_hyphens=False, break_long_words=False)
            beside = lines.pop(0) if lines and len(term) <= _FLAGS_WIDTH else ""
            formatter.write(f"  {term:{width - 2}}{beside}".rstrip() + "\n")
            formatter.write("".join(f"{'':{width}}{line}\n" for line in lines))


def _parameter_rows(command: Any, ctx: Any) -> Iterable[tuple[str, str, str]]:
    for one in command.get_params(ctx):
        if one.hidden:
            continue
        choices = _CHOICES.search(one.get_help_record(ctx)[0])
        if one.param_type_name == "argument":
            among = f" One of {choices[0].replace('|', ', ')}." if choices and not one.metavar else ""
            yield "Arguments", _argument(one), _meaning(one) + among
        else:
            flags = ", ".join([*sorted(one.opts, key=len), *one.secondary_opts])
            value = "" if one.is_flag else one.metavar or (choices[0] if choices else one.name.upper())
            yield _section(one, "Options"), f"{flags} {value}".rstrip(), _meaning(one)


def _section(one: Any, otherwise: str) -> str:
    return one.rich_help_panel if isinstance(one.rich_help_panel, str) else otherwise


def _argument(one: Any) -> str:
    name: str = one.metavar or one.name.upper()
    return name if one.required or name.startswith("[") else f"[{name}]"


def _meaning(one: Any) -> str:
    default = one.default.value if isinstance(one.default, Enum) else one.default
    if isinstance(one.show_default, str):
        default = one.show_default
    elif isinstance(default, float):
        default = f"{default:g}"
    notes = [
        "Required." if one.required and one.param_type_name == "option" else "",
        "" if default is None or default is False else f"Default: {default}.",
        f"Or set {one.envvar}." if one.envvar else "",
    ]
    return " ".join(filter(None, [one.help, *notes]))
