"""Reads the README and the docs as GitHub renders them."""

import re
import shlex
from collections import Counter
from functools import cache
from itertools import dropwhile, groupby
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]

_VARIABLE = re.compile(r"\w+=")
_BEFORE_A_COMMAND = {"if", "then", "else", "do", "!", "exec", "time", "sudo"}


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def links(page):
    return [one.attrs.get("href") or one.attrs["src"] for one in _inline(page) if one.type in ("link_open", "image")]


def code_spans(page):
    return [one.content for one in _inline(page) if one.type == "code_inline"]


def anchors(page):
    tokens = _tokens(page)
    titles = [tokens[at + 1].children for at, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ["".join(part.content for part in title).lower() for title in titles]
    counts = Counter(re.sub(r"[^\w\- ]", "", text).replace(" ", "-") for text in texts)
    return {f"{slug}-{repeat}" if repeat else slug for slug, count in counts.items() for repeat in range(count)}


def shell_lines(page):
    """What a reader would type: each line of a `sh` block, and each after the prompt of a `console` block."""
    for block in (token for token in _tokens(page) if token.type == "fence"):
        for line in block.content.replace("\\\n", " ").splitlines():
            is_typed = block.info in ("sh", "bash") or (block.info == "console" and line.startswith("$ "))
            if is_typed and (command := re.sub(r"(^|\s+)#( .*)?$", "", line.removeprefix("$ ")).strip()):
                yield command


def rankscope_calls(line):
    """The arguments of each `rankscope` in a line of shell. A variable or a substitution stands as 1."""
    while inner := re.search(r"\$\(([^()]*)\)", line):
        yield from rankscope_calls(inner[1])
        line = line.replace(inner[0], "1")
    line = re.sub(r"\$\{?\w+\}?", "1", re.sub(r"\s\d?>>?\s*&?[^\s;]+", "", line))
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    for _, command in groupby(words, lambda word: not word.strip(words.punctuation_chars)):
        match list(dropwhile(lambda word: _VARIABLE.match(word) or word in _BEFORE_A_COMMAND, command)):
            case ["rankscope", *arguments] | ["python" | "python3", "-m", "rankscope", *arguments]:
                yield arguments
