"""The secrets that a line of a log does not give away by itself: known values, and the contents of key files."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from rankscope_bundle.compiled import Clues
from rankscope_bundle.named_secrets import MASK
from rankscope_bundle.secrets import mask, may_hold_secrets
from rankscope_tools.privacy.key import KEY_VARIABLE

# Too common in logs to be masked by name there, but not among variables and options: OPENAI_KEY, GITHUB_PAT
_SECRET_ENDING = re.compile(r"(?i)\w_(?:key|pat|pwd)$")
# To mask these wherever they stand would spoil the evidence: postgres, 12345678, val/loss
_ORDINARY = re.compile(r".{0,7}|[A-Za-z][a-z_./ -]{0,14}|[\d.]+")
# A long text is rewritten in blocks, so a key can lack either end. One of 16,384 bits takes 13,000 characters.
# -----BEGIN OPENSSH PRIVATE KEY-----
_KEY_BODY = re.compile(
    r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----.{0,16000}?(?=-----|\Z)"
    r"|\A[A-Za-z0-9+/=\s]{1,16000}+-----END [A-Z ]{0,20}PRIVATE KEY"
)
_BASE64 = re.compile(r"(?<!\\)(?:[A-Za-z0-9+/=]|\\/){20,}")
# Each under its clue, which is in every text that it matches.
_IN_FILES = {
    # .netrc: machine api.wandb.ai login user password 0123abcd, or each pair on its own line
    r"password[ \t]": r"(?m)(?:^[ \t]{0,40}|\blogin \S{1,200} )password[ \t]+(?P<secret>[^\s\"'\\]+)(?=[ \t\r]*$)",
    # Docker's "auth": "dXNlcjpwYXNz", and a kubeconfig's client-key-data: LS0tLS1C
    '"auth"|client-key-data': r"(?:\"auth\"|client-key-data\"?): ?\"?(?P<secret>[A-Za-z0-9+/]{8,}=*)",
    # curl -u trainer:hunter2
    "curl ": r"\bcurl\b[^\n]{0,300}? (?:-u ?|--user[ =])['\"]?[\w.@-]*:(?P<secret>[^\s\"'\\]+)",
    # With it, a guess at the name behind an alias could be tested.
    KEY_VARIABLE: rf"{KEY_VARIABLE}[\"']?(?:=|: )[\"']?(?P<secret>[^\s\"'\\]+)",
}
_CLUES = (*_IN_FILES, "PRIVATE KEY")


class Credentials:
    """A job that prints its token does so with no name beside it, but its variables and its command have one."""

    def __init__(self, variables: Mapping[str, str], command: Sequence[str] = ()) -> None:
        values = [value for name, value in (*variables.items(), *_options(command)) if _is_secret(name, value)]
        lines = {line for value in values for line in value.splitlines() if not _ORDINARY.fullmatch(line)}
        lines = {line for line in lines if not line.startswith("-----")}  # `_KEY_BODY` needs them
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
            if pattern := _IN_FILES.get(_CLUES[number]):
                text = re.sub(pattern, lambda found: found[0].removesuffix(found["secret"]) + MASK, text)
            else:
                text = _KEY_BODY.sub(lambda key: _BASE64.sub(MASK, key[0]), text)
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
