"""The manual of causes, made of the rules' own docstrings."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from rankscope_catalog.cause_names import cause_named
from rankscope_catalog.causes import CAUSES
from rankscope_catalog.xids import describe_xid
from rankscope_diagnose.rules import RULES
from rankscope_schemas.causes import Cause

_WITHOUT_A_RULE = {
    Cause.HEALTHY: "The evidence shows the job reaching its end, or a server answering, and no rule finds fault with "
    "it; or it is only profiled steps, which compute fills. A training log that just stops is never healthy.",
    Cause.INCONCLUSIVE: "The job failed and only bystanders speak, nothing shows how it ended, or collectives take "
    "much of its step and nothing shows why. The report says what to collect.",
}
_XID = re.compile(r"(s?)(?:xid)?_?(\d{1,6})")
_INTRODUCTION = """\
# Causes

A verdict names one of these ids. A cause is what an engineer would fix: a watchdog timeout, a closed connection or the
launcher's SIGTERM is a bystander's symptom, and never a cause.

This page is the output of `rankscope explain --format markdown`, which prints the rules' docstrings.
"""


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    group: str
    title: str
    rules: list[str]
    description: str  # Markdown


def entries() -> list[Entry]:
    return [_entry(cause) for cause in CAUSES]


def look_up(topic: str) -> Entry:
    if found := _XID.fullmatch(re.sub(r"[\s-]+", "_", topic.strip().lower())):
        return _xid_entry(int(found[2]), switch=bool(found[1]))
    return _entry(cause_named(topic))


def as_list(found: Sequence[Entry]) -> str:
    return "\n".join(f"{entry.id:<25}{entry.title}" for entry in found)


def as_text(entry: Entry) -> str:
    return f"{entry.id}: {entry.title}\n\n{_wrapped(entry.description, 100)}"


def as_markdown(found: Sequence[Entry]) -> str:
    sections = [f"## `{entry.id}`\n\n**{entry.title}.**\n\n{_wrapped(entry.description, 120)}\n" for entry in found]
    if len(found) == 1:
        return sections[0]
    rows = "".join(f"| {entry.group} | [`{entry.id}`](#{entry.id}) | {entry.title} |\n" for entry in found)
    return "\n".join([_INTRODUCTION, f"| group | id | means |\n| --- | --- | --- |\n{rows}", *sections])


def _entry(cause: Cause) -> Entry:
    rules = [rule for rule in RULES if rule.cause is cause]
    description = "\n\n".join(rule.manual for rule in rules) or _WITHOUT_A_RULE[cause]
    return Entry(cause.value, CAUSES[cause].group, CAUSES[cause].title, [rule.name for rule in rules], description)


def _xid_entry(code: int, switch: bool) -> Entry:
    meaning = describe_xid(code, switch=switch)
    when = "If the line says Fatal, it" if meaning.only_if_fatal else "It"
    effect = f"{when} ends a job as `{meaning.cause}`." if meaning.cause else "By itself it is no cause of a failure."
    description = f"{effect}\n\nImmediate action: {meaning.action.replace('_', ' ')}."
    return Entry(f"{'SXid' if switch else 'Xid'} {code}", "xid", meaning.title, [], description)


def _wrapped(text: str, width: int) -> str:
    paragraphs = (" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
    return "\n\n".join(textwrap.fill(p, width, break_long_words=False, break_on_hyphens=False) for p in paragraphs)
