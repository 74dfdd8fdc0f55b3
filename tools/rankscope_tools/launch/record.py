"""`launch.json`: what was launched, how it ended, and which run it repeats."""

import json
import os
import re
import secrets
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from rankscope_bundle.errors import os_reason
from rankscope_bundle.named_secrets import MASK
from rankscope_bundle.secrets import mask
from rankscope_schemas.report import Model
from rankscope_schemas.simulation import Simulation
from rankscope_tools.errors import ToolError

FILE_NAME = "launch.json"
FORMAT_VERSION = 1
VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_HOST = re.compile(r"\w[\w.-]*", re.ASCII)
_YEAR_S = 365 * 86400

Ending = Literal["succeeded", "failed", "time_limit", "not_started", "interrupted"]


class Job(Model):
    on: Literal["local", "slurm", "kubernetes"] = "local"
    command: list[str] = Field(min_length=1)
    directory: str
    nodes: int = Field(default=1, ge=1, le=100_000)
    gpus_per_node: int | None = Field(default=None, ge=1, le=1024)
    procs_per_node: int | None = Field(default=None, ge=1, le=1024)
    time_limit: int = Field(default=3600, ge=1, le=_YEAR_S, description="In seconds.")
    placement: Literal["any", "near"] = "any"
    exclude: list[str] = Field(default=[])
    variables: dict[str, str] = Field(default={})
    add: list[str] = Field(default=[])
    image: str | None = None
    namespace: str | None = None

    @model_validator(mode="after")
    def _has_plain_names(self) -> Self:
        """These stand in a script where no quotes can."""
        for pattern, names, kind in ((VARIABLE, self.variables, "variable"), (_HOST, self.exclude, "host")):
            if odd := [name for name in names if not pattern.fullmatch(name)]:
                raise ValueError(f"{odd[0]!r} is not a {kind}'s name")
        return self

    @classmethod
    def checked(cls, **fields: object) -> "Job":
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise ToolError(_first_problem(error)) from error

    def but(self, **fields: object) -> "Job":
        return self.checked(**dict(self) | fields)


class Link(Model):
    """The earlier run, and what was changed."""

    id: str | None = None
    folder: str | None = None
    server_run: str | None = None
    set: dict[str, str] = Field(default={})


class Record(Model):
    """It has a job or a simulation. The reader in ingest relies on the first key, and on `stopped`."""

    rankscope_launch: int = FORMAT_VERSION
    id: str | None = Field(default=None, description="A simulation has none: the same request gives the same bytes.")
    ending: Ending | None = None
    stopped: str | None = Field(default=None, description="Why, for the endings `time_limit` and `not_started`.")
    job_id: str | None = None
    server_run: str | None = None
    workload: str | None = None
    repeats: Link | None = None
    job: Job | None = None
    simulation: Simulation | None = None


def new_id() -> str:
    return secrets.token_hex(4)


def write_record(record: Record, folder: Path) -> None:
    if job := record.job:
        hidden = {"command": masked_words(job.command), "variables": masked_settings(job.variables)}
        record = record.model_copy(update={"job": job.model_copy(update=hidden)})
    draft = folder / f"{FILE_NAME}.part"
    draft.write_text(json.dumps(record.model_dump(exclude_none=True), indent=2) + "\n")
    draft.replace(folder / FILE_NAME)


def read_record(folder: Path) -> Record:
    path = folder / FILE_NAME
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or "rankscope_launch" not in content:
            raise ToolError(f"{path} is not the record of a run")
        if content["rankscope_launch"] != FORMAT_VERSION:
            raise ToolError(f"{path} was written by a newer rankscope")
        record = Record.model_validate(content)
    except (FileNotFoundError, NotADirectoryError) as error:
        needed = "the folder of a launched run or of `simulate --out`, or a server's run id"
        raise ToolError(f"there is no {path}: --from takes {needed}") from error
    except OSError as error:
        raise ToolError(f"{path}: {os_reason(error)}") from error
    except (ValueError, RecursionError) as error:
        problem = _first_problem(error) if isinstance(error, ValidationError) else error
        raise ToolError(f"{path} is damaged: {problem}") from error
    if bool(record.job) == bool(record.simulation):
        raise ToolError(f"{path} is damaged: it must hold a job or a simulation")
    return record


def is_own(folder: Path) -> bool:
    return (folder / FILE_NAME).stat().st_uid == os.geteuid()


def masked_settings(settings: dict[str, str]) -> dict[str, str]:
    return {key: _masked_value(key, value) for key, value in settings.items()}


def masked_words(words: list[str]) -> list[str]:
    """A word is also a secret by the option before it: `--api-key`, `abc`."""
    hidden = []
    for before, word in zip(["", *words], words, strict=False):
        name, has_value, value = word.partition("=")
        if before.startswith("-") and "=" not in before and not word.startswith("-"):
            hidden.append(_masked_value(before, word))
        elif has_value and re.fullmatch(r"[\w.+-]+", name):
            hidden.append(f"{name}={_masked_value(name, value)}")
        else:
            hidden.append(mask(word))
    return hidden


def _masked_value(name: str, value: str) -> str:
    """All of it where the name tells, since a secret may hold spaces and quotes."""
    is_secret = mask(f"{name}={value}").removeprefix(f"{name}=").lstrip("\"'").startswith(MASK)
    return MASK if is_secret else mask(value)


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
