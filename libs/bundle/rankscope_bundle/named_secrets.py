"""Masks a value because of its name. In training logs "token" and "key" are everyday words, so this is wary."""

import re

MASK = "<masked>"
# In every text that `_ASSIGNMENT` finds a secret in, but not in "tokens" or "per_token_loss".
NAME_CLUE = (
    r"token(?:[^a-z_]|_\d)|secret|credential|pass(?:word|wd|phrase)|_pass[^a-z]|[_;]pwd"
    r"|(?:api|access|private|account|auth).?key"
)

_ASSIGNMENT = re.compile(
    r"""
    (?P<word> token (?:_?\d{1,3})?
      | (?: secret (?:[_-]?key)? | pass(?:word|wd|phrase) | (?<=_)pass | (?<=[_;])pwd | credentials?
          | (?:api|access|private|account|auth)[ _-]?key ) (?P<suffix> _[a-z0-9_]{1,30} )? )
    (?P<closer> \\?["'] )?
    (?: (?P<colon> (?:,?\s{1,80}|,) \\?["']?value\\?["']? [ ]?:[ ]{0,8}  # Kubernetes: name: HF_TOKEN, value: x
                 | [ ]?:(?!:)[ \t]{0,80} )
      | \]?[ ]{0,8}=(?!=)(?P<padding>[ ]{0,8})
      | [ ]\.{3,80}[ ]                                                   # Megatron: api_key ...... x
      | [ ]set[ ]by[ ]environment[ ]to[ ]                                # NCCL, of any plugin's variable
      | (?P<element> > (?=[^\s<]{1,4096}</) )                            # <password>x</password>
      | (?P<cell> [ ]{1,80}[|│][ ]{1,80}                                 # | api_key | x |
          (?= [^\s|│]{1,4096} [ ]{1,200}[|│] (?: [ ]{0,8}(?:[\r\n]|\Z) | \\n ) ) )
      | (?P<flag> ,?[ ]{1,8}(?!-) | ,(?=["']) ) )                        # --api-key x, or in a list of arguments
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_VALUE = re.compile(
    r"""
    # A quote with punctuation after it closes the string that the name was in: "Enter password: ",
      b?" (?![\s,:}\]]) (?P<double> (?: [^'"\\\n] | \\[^'\n] | '(?![\s,:}\]']|$) )* ) (?=\\?['"])
    | b?' (?![\s,:}\]']) (?P<single> (?: [^'"\\\n] | \\[^'\n] | \\(?=') | '' )* ) (?=['"])
    | '' (?P<doubled> \w [^'"\\\n]* )
    | \\" (?![\s,:}\]]) (?P<escaped> (?: [^"\\\n] | \\[^"\\\n] | \\\\ (?: \\. | [^"\\\n] ) )* ) (?=\\")
    | \\?["'] (?P<unclosed> \w [^\s"'\\,}\]]* )
    # Punctuation belongs to a bare value unless the end, or the next name, follows it.
    | (?P<bare> [^\s"'\\,;&(){}\[\]]
        (?: [^\s"'\\,;&)}\]] | [,;&)}\]] (?=[^\s"'\\,;&){}\[\]]) (?![\w-]{1,40}[=:]) )* )
    """,
    re.VERBOSE,
)
_ENCLOSED_VALUE = re.compile(r"""(?:\\?["'])?(?P<bare>(?!<masked>)[^\s"'\\<]+)""")
# What stands before the last word of a name: `<`, `<wsse:`, `<db.`
_TAG_START = re.compile(r"<[\w.:-]*\Z")
# A table pads its bars. Those of `sacct -p`, or of a prefix such as [12:00|INFO], have no space.
_FIRST_CELL = re.compile(r"[|│] +[\w./-]*\Z")
_LATER_CELL = re.compile(r"[|│] [^|│\n\\]* [|│] [^\n\\]*\Z")
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789_-"
_LONGEST_NAME = 64

# eos_token, time_per_token, decoderStartToken, forward_pass
_ML_PREFIX = re.compile(
    r"(?:^|[_-])(?:[be]o[sdt]|pad(?:ding)?|unk|sep|cls|mask|per|next|first|last|start|end|stop|special|image|video"
    r"|audio|max|min|num|new|input|output|prefix|suffix|middle|sentinel|forward|backward|fwd|bwd|second|single)[_-]?$"
)
# SECRET_NAME, password_file
_ABOUT_A_SECRET = re.compile(
    r"_(?:name|names|namespace|file|path|dir|id|ref|url|uri|type|length|len|env|provider|helper|source|timeout|enabled)$"
)
# An absent value, a variable's name, or a placeholder, such as kubectl's <set to the key 'token' in secret 'hf'>.
_NO_SECRET = re.compile(r"(?i:(?:none|null|nil|true|false)`?|~|\*+|[|>][+-]?|<set|<.*>|\$\{.*|\$\(.*)|\$[A-Z_]+|")
_NUMBER = re.compile(r"-?\d{1,20}(?:\.\d+)?(?:e[+-]?\d+)?(?:[mun]?s)?\.?")
# 1,234,567   12.5B   1.2E+9   0.03s/it
_AMOUNT = re.compile(r"\d{1,3}(?:,\d{3})+|\d{1,4}(?:\.\d{1,6})?(?:[kKMBGT]|E[+-]?\d{1,3}|m?s/it)")
# What follows the name of a function or a host, and would be lost to its reader:
# generate_token: CUDA out of memory      llm-token:52312:52404 [2] NCCL INFO
_MESSAGE = re.compile(r"[A-Z][A-Za-z]{1,14} (?:error: |[a-z]{1,20} )[A-Za-z]|\d{1,9}:\d{1,9} \[")


def mask_named(text: str) -> str:
    pieces, copied, position = [], 0, 0
    while name := _ASSIGNMENT.search(text, position):
        position = name.end()
        before = text[max(0, name.start() - _LONGEST_NAME) : name.start()].lower()
        lead = before.rstrip(_NAME_CHARACTERS)
        prefix = before[len(lead) :]
        values = _ENCLOSED_VALUE if name["element"] or name["cell"] else _VALUE
        if not _names_a_secret(name, prefix, lead) or not (value := values.match(text, position)):
            continue
        kind = value.lastgroup or ""
        start, position = value.span(kind)
        if kind == "bare" and _leads_a_message(name) and _MESSAGE.match(text, start):
            continue
        in_a_sentence = not prefix and lead[-1:] == " " and lead[-2:-1].isalpha()
        if _is_secret(name, value[kind], bare=kind == "bare", in_a_sentence=in_a_sentence):
            json_number = kind == "bare" and name["colon"] and _NUMBER.fullmatch(value[kind])
            quote = (name["closer"] or "") if json_number else ""
            pieces += [text[copied:start], quote, MASK, quote]
            copied = position
    return "".join([*pieces, text[copied:]])


def _names_a_secret(name: re.Match[str], prefix: str, lead: str) -> bool:
    """`prefix` is the rest of the name, and `lead` what stands before that."""
    if name["element"] and not _TAG_START.search(lead):
        return False
    if name["cell"] and (not _FIRST_CELL.search(lead) or _LATER_CELL.search(lead)):
        return False  # no table of settings
    if name["cell"] and not prefix and _is_everyday(name):
        return False  # a heading
    if name["flag"] and (not prefix.startswith("--") or prefix.startswith(("--no-", "--use"))):
        return False
    if name["padding"] and not name[0].rstrip()[:-1].endswith(" "):
        return False  # `TOKEN= python train.py` sets nothing
    if name["suffix"]:
        return not name["word"].lower().startswith("pass_") and not _ABOUT_A_SECRET.search(name["suffix"].lower())
    return not (name["word"].lower() in ("token", "pass") and _ML_PREFIX.search(prefix))


def _leads_a_message(name: re.Match[str]) -> bool:
    return _is_everyday(name) and name[0].rstrip() == f"{name['word'].lower()}:"


def _is_everyday(name: re.Match[str]) -> bool:
    return name["word"].lower().startswith("token") or name["word"].lower() == "pass"


def _is_secret(name: re.Match[str], value: str, *, bare: bool, in_a_sentence: bool) -> bool:
    word = name["word"].lower()
    if _NO_SECRET.fullmatch(value):
        return False
    if bare and name["colon"] and value[0] in "*!#":
        return False  # a YAML alias, tag or comment
    if bare and value.endswith(":"):
        return False  # the next name
    if word.startswith("passw"):
        return True
    if _is_everyday(name) and (_NUMBER.fullmatch(value) or _AMOUNT.fullmatch(value)):
        return False
    if word.startswith(("credential", "pwd")) and value.startswith(("/", "~/", "./")):
        return False  # GOOGLE_APPLICATION_CREDENTIALS is a path
    if in_a_sentence and name["colon"] and not name["closer"]:
        # "invalid token: expired" and "failed to get secret: not found" are what a diagnosis quotes.
        return len(value) >= 16 or (len(value) >= 6 and any(map(str.isdigit, value)))
    return True
