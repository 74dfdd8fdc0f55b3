"""Masks the value of every cookie in an HTTP header."""

import re

from rankscope_bundle.named_secrets import MASK

# Cookie: session=9f8e7d      {'set-cookie': 'id=9f8e7d'}      but not a sentence's "wrong magic cookie: rank=3"
_HEADER = re.compile(r"""(?:(?<![a-z] )cookie|Cookie|COOKIE)[\\"']{0,2}[:,](?:[ \[\\"']|b'){0,5}""")
# session=9f8e7d;      id="9f8e7d";      empty=;
_PAIR = re.compile(r"""[\w.%-]{1,100}=(?:\\?"(?P<quoted>\w[^\s"'\\;]*)\\?"|(?P<bare>[^\s"'\\;]*))(?P<more>; ?)?""")


def mask_cookies(text: str) -> str:
    pieces, copied, position = [], 0, 0
    while header := _HEADER.search(text, position):
        position = header.end()
        while pair := _PAIR.match(text, position):
            position = pair.end()
            start, end = pair.span("quoted" if pair["quoted"] else "bare")
            if start < end:
                pieces += [text[copied:start], MASK]
                copied = end
            if not pair["more"]:
                break
    return "".join([*pieces, text[copied:]])
