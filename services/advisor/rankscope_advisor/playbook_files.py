"""Reads the steps that ship in `playbooks/`, and lays an operator's own over them."""

import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rankscope_advisor.playbook_steps import StepTemplate

Playbooks = tuple[StepTemplate, ...]

_COMMANDS = ("command", "slurm", "kubernetes", "ssh", "amd")


class PlaybookError(ValueError):
    """The message names the file, and the step and key where there are some."""


@cache
def built_in() -> Playbooks:
    return _overlaid((), Path(__file__).parent / "playbooks")


def load_playbooks(folder: str | Path | None = None) -> Playbooks:
    """Raises `PlaybookError`."""
    return _overlaid(built_in(), Path(folder)) if folder else built_in()


def _overlaid(base: Iterable[StepTemplate], folder: Path) -> Playbooks:
    steps = {step.id: step for step in base}
    given_in: dict[str, Path] = {}
    for path in _files(folder):
        for name, keys in _tables(path):
            where = f"{path}: step {name!r}"
            if name in given_in:
                raise PlaybookError(f"{where}: key 'id': {given_in[name]} has a step of that id too")
            given_in[name] = path
            steps[name] = _checked(_inherited(steps.get(name), keys) | keys, where)
    return tuple(step for step in steps.values() if step.enabled)


def _inherited(step: StepTemplate | None, keys: dict[str, Any]) -> dict[str, Any]:
    """A new `command` stands for every scheduler and vendor, or the old one for Slurm would silently win over it."""
    return step.model_dump(exclude=set(_COMMANDS) if "command" in keys else None) if step else {}


def _files(folder: Path) -> list[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if path.suffix == ".toml" and path.name[0] != ".")
    except OSError as error:
        raise PlaybookError(f"cannot read the playbooks in {folder}: {error.strerror}") from None
    if not paths:
        raise PlaybookError(f"there are no playbooks in {folder}: their names end in .toml")
    return paths


def _tables(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        document = tomllib.loads(path.read_text("utf-8"))
    except OSError as error:
        raise PlaybookError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise PlaybookError(f"{path}: not TOML: {error}") from None
    tables = document.pop("step", [])
    if document or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise PlaybookError(f"{path}: key {min(document, default='step')!r}: a file holds only [[step]] tables")
    for number, table in enumerate(tables, 1):
        if not isinstance(table.get("id"), str):
            raise PlaybookError(f"{path}: step {number}: key 'id': every step needs one, as a string")
        yield table["id"].strip(), table


def _checked(keys: dict[str, Any], where: str) -> StepTemplate:
    try:
        step = StepTemplate.model_validate(keys)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the news.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        reasons = {"extra_forbidden": "there is no such key", "missing": "a step with a new id needs it"}
        reason = reasons.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise PlaybookError(f"{where}: key {first['loc'][0]!r}: {reason}") from None
    if not step.has_command:
        raise PlaybookError(f"{where}: key 'command': a step needs one")
    for key in ("guardrail", "rollback"):
        if step.effect != "reads" and not getattr(step, key):
            raise PlaybookError(f"{where}: key {key!r}: a step that changes something needs it")
    return step
