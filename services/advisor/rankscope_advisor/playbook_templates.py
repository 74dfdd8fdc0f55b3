"""Puts a run's values in place of each `{{name}}`, which leaves `$` to the shell."""

import re
import shlex
from collections.abc import Mapping

# A list is several words of a command. A value is missing from the mapping if it is not known.
Values = Mapping[str, str | list[str]]

_BLANK = re.compile(r"\{\{(\w+)\}\}")
# grep -e 'a b' "c $d" e\ f
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def names_in(template: str) -> set[str]:
    return set(_BLANK.findall(template))


def names_in_quotes(template: str) -> set[str]:
    """There the quotes that a value brings would end the template's own, or mean nothing."""
    return {name for quoted in _QUOTED.findall(template) for name in names_in(quoted)}


def can_fill(template: str, values: Values) -> bool:
    return names_in(template) <= values.keys()


def as_command(template: str, values: Values) -> str:
    def word(blank: re.Match[str]) -> str:
        value = values[blank[1]]
        return shlex.quote(value) if isinstance(value, str) else shlex.join(value)

    spaced = _BLANK.sub(lambda blank: "\0" if values[blank[1]] == [] else word(blank), template)
    return spaced.replace(" \0", "").replace("\0", "").strip()


def as_text(template: str, values: Values) -> str:
    def words(blank: re.Match[str]) -> str:
        value = values[blank[1]]
        return value if isinstance(value, str) else " ".join(value)

    return _BLANK.sub(words, template)
