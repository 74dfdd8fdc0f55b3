"""Opens a run's files as a browser does."""

import html
import re

BROWSER = {"Accept": "text/html"}


def look(api, run_id, name, line=None):
    return api.get(f"/runs/{run_id}/file", params={"name": name} | ({"line": line} if line else {}), headers=BROWSER)


def marked_line(response):
    row = re.search(r'aria-current="location">.*?<code>(.*?)</code>', response.raise_for_status().text)
    return html.unescape(re.sub("<.*?>", "", row[1]))


def assert_every_quote_opens(api, run):
    quotes = [one for finding in (run["verdict"], *run["findings"]) for one in finding["evidence"] if one["line"]]
    assert quotes
    for quote in quotes:
        assert quote["text"] in marked_line(look(api, run["id"], quote["file"], quote["line"]))
