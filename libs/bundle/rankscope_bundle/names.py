"""The names that files get in a report."""

import re
from collections import Counter
from collections.abc import Sequence

from rankscope_bundle.secrets import mask

# Control characters, and the surrogates that stand for bytes that are not UTF-8.
_UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def clean_name(path: str) -> str:
    """A relative name that JSON, a database and an HTTP header can all carry.

    >>> clean_name("./node07//../dmesg.txt")
    'node07/dmesg.txt'
    """
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return _UNWRITABLE.sub("\ufffd", "/".join(map(mask, parts))) or "unnamed"


def is_litter(name: str) -> bool:
    """Whether git or macOS left this, rather than the job."""
    if "._" not in name and ".git" not in name and "__MACOSX" not in name and ".DS_Store" not in name:
        return False
    return any(part in (".git", "__MACOSX", ".DS_Store") or part.startswith("._") for part in name.split("/"))


class DistinctNames:
    """Gives `a.log`, then `a.log (2)`, so that a quoted line points at one file."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def claim(self, name: str) -> str:
        while self._uses[name]:
            self._uses[name] += 1
            name = f"{name} ({self._uses[name]})"
        self._uses[name] = 1
        return name

    def claim_all(self, names: Sequence[str]) -> bool:
        """Claims none of them, unless each can be had as it is."""
        are_free = len(set(names)) == len(names) and not any(self._uses[name] for name in names)
        if are_free:
            self._uses.update(names)
        return are_free
