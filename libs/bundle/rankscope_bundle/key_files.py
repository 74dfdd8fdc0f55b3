"""The secrets in key files and their like, which take several lines or have a line to themselves."""

import re

from rankscope_bundle.named_secrets import MASK

KEY_CLUE = "PRIVATE KEY"
# A long text is rewritten in blocks, so a key can lack either end. One of 16,384 bits takes 13,000 characters.
# -----BEGIN OPENSSH PRIVATE KEY-----
_KEY_BODY = re.compile(
    r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----.{0,16000}?(?=-----|\Z)"
    r"|\A[A-Za-z0-9+/=\s]{1,16000}+-----END [A-Z ]{0,20}PRIVATE KEY"
)
_BASE64 = re.compile(r"(?<!\\)(?:[A-Za-z0-9+/=]|\\/){20,}")
_SHORT_LAST_LINE = re.compile(
    rf"({MASK}(?:\\+[rn]|\s){{1,80}})[A-Za-z0-9+/=]{{1,19}}(?=(?:\\+[rn]|\s){{0,80}}-----END )"
)
MOST_KEY_LINES = 400  # a key of 16,384 bits takes 200, and other ranks may write between them
# [rank0]: MIIEowIBAAKCAQEAx4fm7dngEmOULNmAs1IGZ9Apfzh+BkaQ1dzkmbUgpcoghucE
KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{40,}")
LAST_KEY_LINE = re.compile(r"(?<![^\s\"'])[A-Za-z0-9+/=]{4,}(?=(?:\\n)?[\s\"',]*$|\\n\")")
_KEY_START = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY")
KEY_END = re.compile(r"-----END [A-Z ]{0,20}PRIVATE KEY")
# Each under its clue, which is in every text that it matches.
IN_FILES = {
    # .netrc: machine api.wandb.ai login user password 0123abcd, or each pair on its own line
    r"password[ \t]": r"(?m)(?:^[ \t]{0,40}|\blogin \S{1,200} )password[ \t]+(?P<secret>[^\s\"'\\]+)(?=[ \t\r]*$)",
}


def mask_key_bodies(text: str) -> str:
    return _SHORT_LAST_LINE.sub(rf"\1{MASK}", _KEY_BODY.sub(lambda key: _BASE64.sub(MASK, key[0]), text))


class KeyLines:
    """Masks the lines of a private key, for whoever gets lines one by one. Only the first says what they are."""

    def __init__(self) -> None:
        self._lines_left, self._follows_full_line = 0, False

    def mask(self, text: str) -> str:
        if KEY_CLUE in text:
            self._lines_left = MOST_KEY_LINES if _KEY_START.search(text) and not KEY_END.search(text) else 0
            self._follows_full_line = False
        elif self._lines_left:
            self._lines_left -= 1
            text, full_lines = KEY_LINE.subn(MASK, text)
            if self._follows_full_line and not full_lines:
                text = LAST_KEY_LINE.sub(MASK, text)
            self._follows_full_line = bool(full_lines)
        return text


def mask_ending(pattern: str, text: str) -> str:
    """`pattern` ends in a group called `secret`."""
    return re.sub(pattern, lambda found: found[0].removesuffix(found["secret"]) + MASK, text)
