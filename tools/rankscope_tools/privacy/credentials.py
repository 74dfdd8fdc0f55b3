"""The secrets that a line of a log does not give away by itself: known values, and the contents of key files."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from rankscope_bundle.compiled import Clues
from rankscope_bundle.key_files import IN_FILES, KEY_CLUE, mask_ending, mask_key_bodies
from rankscope_bundle.named_secrets import MASK
from rankscope_bundle.secrets import mask, may_hold_secrets
from rankscope_tools.privacy.key import KEY_VARIABLE

# Too common in logs to be masked by name there, but not among variables and options: OPENAI_KEY, GITHUB_PAT
_SECRET_ENDING = re.compile(r"(?i)\w_(?:key|pat|pwd)$")
# To mask these wherever they stand would spoil the evidence: postgres, 12345678, val/loss
_ORDINARY = re.compile(r".{0,7}|[A-Za-z][a-z_./ -]{0,14}|[\d.]+")
_IN_FILES = {
    **IN_FILES,
    # With it, a guess at the name behind an alias could be tested.
    KEY_VARIABLE: rf"{KEY_VARIABLE}[\"']?(?:=|: )[\"']?(?P<secret>[^\s\"'\\]+)",
}
_CLUES = (*_IN_FILES, KEY_CLUE)


class Credentials:
    """A job that prints its token does so with no name beside it, but its variables and its command have one."""

    def __init__(self, variables: Mapping[str, str], command: Sequence[str] = ()) -> None:
        values = [value for name, value in (*variables.items(), *_options(command)) if _is_secret(name, value)]
        lines = {line for value in values for line in value.splitlines() if not _ORDINARY.fullmatch(line)}
        lines = {line for line in lines if not line.startswith("-----")}  # `mask_key_bodies` needs them
        self._values = sorted(lines | {json.dumps(line)[1:-1] for line in lines}, key=len, reverse=True)
        self._clues = Clues(_CLUES)

    def may_be_in(self, data: bytes) -> bool:
        return (
            may_hold_secrets(data)
            or bool(self._clues.found_in(data))
            or any(os.fsencode(value) in data for value in self._values)
        )

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        for number in self._clues.found_in(text.encode(errors="replace")):
            text = mask_ending(pattern, text) if (pattern := _IN_FILES.get(_CLUES[number])) else mask_key_bodies(text)
        return "\n".join(map(mask, text.split("\n")))


def command_line(command: Sequence[str]) -> str:
    """Masked word by word, since a shell's quoting can split a secret in two."""
    secrets = {value for name, value in _options(command) if _is_secret(name, value)}

    def masked(word: str) -> str:
        name, _, value = word.partition("=")
        return MASK if word in secrets else f"{name}={MASK}" if value in secrets else mask(word)

    return shlex.join(map(masked, command))


def _options(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """`--name value`, `--name=value` and `NAME=value`."""
    for before, word in pairwise(("", *command)):
        if re.fullmatch(r"--(?!no-|use)[\w.-]+", before) and not word.startswith("--"):
            yield before, word
        elif found := re.fullmatch(r"(?s)([\w.+-]+)=(.+)", word):
            yield found[1], found[2]


def _is_secret(name: str, value: str) -> bool:
    name = name.lstrip("-").replace("-", "_")
    plain = re.sub(r"[^\w.$*<>/~-]", "x", value)
    is_named_so = mask(f"{name}={plain}").startswith(f"{name}={MASK}")
    is_key = bool(_SECRET_ENDING.search(name)) and not _ORDINARY.fullmatch(value)
    return (is_named_so or is_key) and not os.path.lexists(value)
