"""Masks tokens, keys and passwords.

Only a secret's own characters are replaced, never the quotes around it, so JSON and YAML stay valid.
No pattern can pass over the same stretch of text again and again, so the time is linear.
"""

import re
from collections.abc import Callable
from functools import cache, partial

from rankscope_bundle.compiled import Clues
from rankscope_bundle.cookies import mask_cookies
from rankscope_bundle.key_files import KEY_CLUE, mask_key_bodies
from rankscope_bundle.named_secrets import MASK, NAME_CLUE, mask_named

_Masker = Callable[[str], str]
_GAP = r"""(?: {1,8}|['"], ?['"])"""  # between two words of a command, in a shell or in a list
_WORD = r"""(?P<secret>[^\s"'\\$][^\s"'\\]*)"""


def _hiding(pattern: str) -> _Masker:
    """Masks the group called `secret` in each match."""

    def hide(found: re.Match[str]) -> str:
        return (
            found.string[found.start() : found.start("secret")] + MASK + found.string[found.end("secret") : found.end()]
        )

    return partial(re.compile(pattern).sub, hide)


def _shape(pattern: str) -> _Masker:
    """Masks a whole word, which in JSON may follow an escaped line end or tab."""
    return _hiding(rf"(?a)(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?P<secret>{pattern})")


# A masker runs only if its clue is in the text, in any case. One Hyperscan pass looks for all the clues.
_MASKERS: dict[str, _Masker] = {
    # postgresql://trainer:hunter2@db/runs, but not docker://ubuntu:24.04@sha256:...
    # Some JSON writers escape the slashes.
    r":\\?/\\?/[^\s/]*@": _hiding(r""":\\?/\\?/[^\s/:"'\\]*:(?P<secret>[^\s/"'\\]+)@(?!sha256:)"""),
    # A token in place of the user: https://0a1b2c3d4e5f6a7b8c9d@git.example/repo
    r"(?:http|nat|tl)s?:\\?/\\?/[\w-]{20}": _hiding(
        r"(?:http|nat|tl)s?:\\?/\\?/(?P<secret>[\w-]{20,})(?::<masked>|:)?@"
    ),
    # Authorization: Basic dXNlcjpwYXNz
    "authorization": _hiding(
        r"""(?i)authorization[\\"']{0,2} ?[:=](?:[ \[\\"']|b'){0,5}(?:basic|bearer|token) (?P<secret>[\w.~+/=-]+)"""
    ),
    "cookie": mask_cookies,
    # Bearer 9f8e7d6c5b4a, but not "bearer authentication failed"
    "bearer ": _hiding(r"\b[Bb]earer (?![A-Za-z][a-z-]*(?![\w~+/=-]|\.\w))(?P<secret>[\w.~+/=-]{8,})"),
    # https://bucket.example/ckpt?X-Amz-Signature=5d41402a, and Azure's &sig=
    "sig=|signature=": _hiding(r"(?i)(?:[?&;]|\\u0026)(?:(?:x-(?:amz|goog)-)?signature|sig)=(?P<secret>[\w%.~+/=-]+)"),
    "hf_": _shape(r"hf_[A-Za-z0-9]{20,}"),
    "gh[posur]_|github_pat_": _shape(r"gh[posur]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"),
    "a[ks]ia": _shape(r"A[KS]IA[A-Z0-9]{16}\b"),
    # Not any sk- and dashes: that may be a host or a pod.
    "sk-": _shape(r"sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,})"),
    "xox|xapp-": _shape(r"xox[a-z]-[\w-]{10,}|xapp-\d-[\w-]{20,}"),
    r"hooks\.slack": _hiding(r"(?:hooks\.slack\.com|url: )\\?/services\\?/(?P<secret>\w+(?:\\?/\w+)+)"),
    # GitLab, Docker Hub, and Google's API keys and access tokens.
    r"glpat-|dckr_pat_|aiza|ya29\.": _shape(r"(?:glpat-|dckr_pat_|ya29\.)[\w-]{20,}(?:\.[\w-]+)*|AIza[\w-]{35}"),
    "nvapi-": _shape(r"nvapi-[\w-]{20,}"),
    # A JSON web token.
    "eyj": _shape(r"(?<![_-])eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*"),
    "wandb_v1_": _shape(r"wandb_v1_\w{20,}"),
    # An older W&B key looks like a git commit, so it needs its context: wandb login 0123...
    "wandb.(?:login|key)": _hiding(r"(?i)wandb[ ._-](?:login|key)\b.{1,30}?\b(?P<secret>[0-9a-f]{40})\b"),
    # curl -u trainer:hunter2, which a failed subprocess repeats as a list
    "curl": _hiding(rf"\bcurl\b[^\n]{{0,300}}?[ '\"](?:-u|--user)(?:{_GAP}|=)?['\"]?[\w.@-]*:{_WORD}"),
    # docker login -u trainer -p hunter2, sshpass -p hunter2
    "sshpass|login.{0,200}-p": _hiding(
        rf"\b(?:sshpass|(?:docker|podman|registry){_GAP}login\b[^\n;|&]{{0,200}}?){_GAP}-p{_GAP}['\"]?{_WORD}"
    ),
    # Docker's "auth": "dXNlcjpwYXNz", and a kubeconfig's client-key-data: LS0tLS1C
    r'"auth\\?"|client-key-data': _hiding(r'(?:"auth\\?"|client-key-data\\?"?): ?\\?"?(?P<secret>[A-Za-z0-9+/]{8,}=*)'),
    # OPENAI_KEY, GITHUB_PAT. With a short value or in small letters, such a name is an everyday one.
    "_(?:key|pat)=[a-z0-9]": _hiding(r"[A-Z]_(?:KEY|PAT)=(?P<secret>(?=[\w+/=-]{0,40}\d)[A-Za-z0-9][\w+/=-]{19,})"),
    KEY_CLUE: mask_key_bodies,
    NAME_CLUE: mask_named,
}
_IN_ORDER = tuple(_MASKERS.values())


def mask(text: str) -> str:
    """
    >>> mask("HF_TOKEN=abc123 eos_token=</s> s3://me:hunter2@bucket")
    'HF_TOKEN=<masked> eos_token=</s> s3://me:<masked>@bucket'
    """
    for number in _clues().found_in(text.encode("utf-8", "replace")):
        text = _IN_ORDER[number](text)
    return text


def may_hold_secrets(data: bytes) -> bool:
    """If not, `mask` changes no piece of it. To ask this of many lines at once is far quicker than to mask each."""
    return bool(_clues().found_in(data))


@cache
def _clues() -> Clues:
    return Clues(list(_MASKERS), any_case=True)
