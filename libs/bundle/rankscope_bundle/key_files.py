"""The secrets in key files and their like, which no reader quotes, but which whoever shows a whole file would."""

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
# Each under its clue, which is in every text that it matches.
IN_FILES = {
    # .netrc: machine api.wandb.ai login user password 0123abcd, or each pair on its own line
    r"password[ \t]": r"(?m)(?:^[ \t]{0,40}|\blogin \S{1,200} )password[ \t]+(?P<secret>[^\s\"'\\]+)(?=[ \t\r]*$)",
    # Docker's "auth": "dXNlcjpwYXNz", and a kubeconfig's client-key-data: LS0tLS1C
    '"auth"|client-key-data': r"(?:\"auth\"|client-key-data\"?): ?\"?(?P<secret>[A-Za-z0-9+/]{8,}=*)",
    # curl -u trainer:hunter2
    "curl ": r"\bcurl\b[^\n]{0,300}? (?:-u ?|--user[ =])['\"]?[\w.@-]*:(?P<secret>[^\s\"'\\]+)",
}


def mask_key_bodies(text: str) -> str:
    return _KEY_BODY.sub(lambda key: _BASE64.sub(MASK, key[0]), text)


def mask_ending(pattern: str, text: str) -> str:
    """`pattern` ends in a group called `secret`."""
    return re.sub(pattern, lambda found: found[0].removesuffix(found["secret"]) + MASK, text)
