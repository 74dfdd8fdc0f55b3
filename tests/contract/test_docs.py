"""The README and the docs agree with the tree, the command line and the API."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.contract.manual import PAGES, ROOT, anchors, code_spans, links, rankscope_calls, shell_lines
from tests.contract.surface import COMMANDS, operations, refusal_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def page_named(name):
    [page] = [page for page in PAGES if page.name == name]
    return page


def leads_somewhere(page, link):
    target = (page.parent / unquote(link.path)).resolve() if link.path else page
    return target.exists() and (not link.fragment or target.suffix != ".md" or link.fragment in anchors(target))


@each_page
def test_every_relative_link_leads_somewhere(page):
    relative = [link for link in map(urlsplit, links(page)) if not link.scheme]
    assert [link.geturl() for link in relative if not leads_somewhere(page, link)] == []


@each_page
def test_every_command_line_parses(page):
    lines = [line for line in shell_lines(page) if "rankscope" in line]
    assert {line: refusal for line in lines for call in rankscope_calls(line) if (refusal := refusal_of(call))} == {}


@pytest.mark.parametrize(
    ("line", "calls"),
    [
        ("A=1 rankscope runs --limit $n >out 2>&1 &", [["runs", "--limit", "1"]]),
        ('rankscope deltas "$(rankscope submit logs/)" | head', [["submit", "logs/"], ["deltas", "1"]]),
        ("for n in 1 2; do python -m rankscope explain; done", [["explain"]]),
        ("kubectl -n rankscope get pods", []),
    ],
)
def test_command_lines_are_found_in_shell(line, calls):
    assert list(rankscope_calls(line)) == calls


@pytest.mark.parametrize("line", ["diagnoze logs", "diagnose", "runs --colour", "probe run --nodes f --format html"])
def test_a_wrong_command_line_is_noticed(line):
    assert refusal_of(line.split())


def test_every_command_is_in_the_reference():
    """`rdma bandwidth server|client` names both."""
    spans = [re.findall(r"[\w-]+", span.removeprefix("rankscope ")) for span in code_spans(page_named("cli.md"))]

    def is_named(words):
        return any(span[:1] == words[:1] and set(words) <= set(span) for span in spans)

    assert [name for name in COMMANDS if not is_named(name.split())] == []


def test_every_route_is_in_the_reference(server_url):
    """A path's parameter may have another name there, and several methods may come before one path."""

    def shape(path):
        return re.sub(r"\{\w+\}", "{}", path)

    text = page_named("api.md").read_text()
    named = re.findall(r"((?:`[A-Z]+`(?:,| and| or) )*`[A-Z]+) (/[^`?]*)", text)
    routes = {f"{method} {shape(path)}" for methods, path in named for method in re.findall("[A-Z]+", methods)}
    assert [route for route in operations(server_url) if shape(route) not in routes] == []
