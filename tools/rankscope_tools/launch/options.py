"""Finds and replaces the options in a command, without knowing the program."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# --batch-size      --batch_size=8      batch_size=8      +trainer.precision=bf16      -b
_OPTION = re.compile(r"(?P<lead>--?|\+{0,2})(?P<name>[A-Za-z_][\w.-]*)(?:(?P<equals>=)(?P<value>.*))?", re.DOTALL)
# -1      -0.5      -1e-3
_NEGATIVE = re.compile(r"-\.?\d")
# torchrun's and mpirun's switches: what follows one is the program, and no value.
SWITCHES = ("standalone", "no_python", "run_path", "module", "oversubscribe", "allow_run_as_root", "tag_output")


class Option(NamedTuple):
    key: str
    value: str
    at: int  # the word that ends in the value


def key_of(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def options_in(command: Sequence[str]) -> Iterator[Option]:
    for at, word in enumerate(command):
        if not (found := _OPTION.fullmatch(word)):
            continue
        key = key_of(found["name"])
        if found["equals"]:
            yield Option(key, found["value"], at)
        elif word.startswith("-") and key not in SWITCHES and at + 1 < len(command):
            following = command[at + 1]
            if not following.startswith("-") or _NEGATIVE.match(following):
                yield Option(key, following, at + 1)


def value_of(command: Sequence[str], *keys: str) -> str | None:
    return next((option.value for option in options_in(command) if option.key in keys), None)


def replaced(command: Sequence[str], key: str, value: str) -> list[str]:
    """Wherever it stands."""
    words = list(command)
    for option in options_in(command):
        if option.key == key:
            words[option.at] = command[option.at].removesuffix(option.value) + value
    return words
