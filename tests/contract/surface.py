"""What the command line and a server offer today, as data."""

from contextlib import suppress

import httpx
import typer

from rankscope.cli import app
from tests.servers import PATIENCE_S

ROOT_COMMAND = typer.main.get_command(app)


def _commands(group, *words):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, *words, name)
        else:
            yield " ".join([*words, name]), command


COMMANDS = dict(_commands(ROOT_COMMAND))  # by their words, such as "probe run"


def options_of(command):
    """By flag, but for the hidden ones."""
    shown = [one for one in command.params if one.param_type_name == "option" and not one.hidden]
    return {flag: one for one in shown for flag in (*one.opts, *one.secondary_opts)}


def refusal_of(arguments):
    """What is wrong with a command line, if anything. Nothing is run."""
    command, rest = ROOT_COMMAND, list(arguments)
    while hasattr(command, "commands") and rest and not rest[0].startswith("-"):
        if not (command := command.commands.get(word := rest.pop(0))):
            return f"there is no command {word}"
    try:
        with suppress(typer.Exit), command.make_context("rankscope", rest):  # --help exits
            pass
    except typer.TyperException as error:
        return error.format_message()
    return None


def operations(url):
    """A server's OpenAPI operations, by such as "GET /api/runs"."""
    paths = httpx.get(f"{url}/openapi.json", timeout=PATIENCE_S, trust_env=False).json()["paths"]
    return {f"{method.upper()} {path}": operation for path in paths for method, operation in paths[path].items()}
