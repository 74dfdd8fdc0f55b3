"""Gives each host and user one alias, wherever its name stands: in a line, a host list or a path."""

import re
from collections.abc import Iterable
from itertools import count

from rankscope_bundle.hostlists import expand_hosts
from rankscope_tools.privacy.addresses import Addresses
from rankscope_tools.privacy.key import Key
from rankscope_tools.privacy.names import Names

# They name nobody, and logs use them as words.
_COMMON_NAMES = frozenset(
    name
    for names in (
        "localhost localdomain unknown none null all default local host node gpu cpu worker master head login server",
        "cluster compute linux root user admin nobody ubuntu debian ec2-user runner app test slurm nvidia ray jovyan",
        "python conda data train model shared home tmp work workspace true false",
    )
    for name in names.split()
)
# Users and accounts are called so, but the readers need these words: clocks.max.sm, RTX 6000 ada, /dev/shm, step 3
_WORDS = frozenset(
    ("max", "min", "ada", "dev", "sys", "job", "step", "rank", "link", "main", "cuda", "nccl", "torch", "error", "name")
)
# USER=max      "user": "max"      UserId=max(1000)      /gpfs/physics/max/      max@gpu07
_BEFORE_A_USER = re.compile(r"(?i)(?:(?:user|userid|logname|account)\"?(?:=|: ?)\"?|(?<![\w.-])(?:/[\w.-]+)+/)$")
# gpu07      38dcf168f605, a container's id      4gpu-a.corp
_NAME = re.compile(r"[A-Za-z_][\w.-]*\w|(?=.*[A-Za-z])\d[\w.-]{2,}\w")
_DIGITS = re.compile(r"(\d+)")
# A name may follow an escaped line end, a colour code, or the last word of a torn NCCL line.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=[\[\d]m)|(?<=START)|(?<=COMPLETE))"
# gpu[01-03,07]      rack[1-2]-node[1-4]
_HOST_LIST = r"(?=[A-Za-z])(?:[\w.-]{1,80}+\[\d[\d,-]*+\])+[\w-]*"
# Here node0 is a NUMA node: `NUMA node0 CPU(s)`, `/system/node/node1`, and numastat's header.
_NUMA_HEADER = re.compile(r"\s+node0(?: +node\d+)*\s*")
_LONGEST_NUMA_HEADER = _LONGEST_PATH = 300
_SHORTEST_TOLD_MID_WORD = 10  # in a torn line, a name can follow any character


class Aliases:
    """`gpu07` and `gpu12` become `host-kqzv4839201` and `host-kqzv0071853`: still of one kind, which the rules ask."""

    def __init__(self, key: Key, names: Names) -> None:
        self._key = key
        self._addresses = Addresses(key)
        self._given: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        full_names = [name.partition(".") for name in _telling(names.hosts)]
        hosts = _telling(host for host, _, _ in full_names)
        domains = _telling(domain for _, _, domain in full_names if "." in domain)
        for user in _telling(names.users):
            self._give(user, "user")
        for host in hosts:
            self._give(host, f"host-{self._kind(host)}")
        self._given |= {domain: f"{key.letters(6, domain.lower())}.example" for domain in domains}
        self._words = _WORDS.intersection(names.users).difference(hosts)
        self._numbered = {_shape(host) for host in hosts if re.search(r"\d\d", host)}
        long_names = _any_of(name for name in hosts if len(name) >= _SHORTEST_TOLD_MID_WORD)
        # A pattern that begins with a set of characters passes quickly over all the others.
        initials = re.escape("".join({name[0] for name in self._given}) or "_")
        self._pattern = re.compile(
            f"(?=[{initials}])(?:{_START}(?:(?P<list>{_HOST_LIST})|{_any_of(self._given)})|{long_names})"
        )

    def rewrite(self, text: str) -> str:
        return self._addresses.rewrite(self._pattern.sub(self._replace, text))

    def table(self) -> dict[str, str]:
        """Each alias, and what it stands for."""
        given = self._given | self._addresses.given
        return dict(sorted((alias, real) for real, alias in given.items() if alias != real))

    def _replace(self, found: re.Match[str]) -> str:
        if not found["list"]:
            is_a_word = found[0] in self._words and not _stands_as_user(found)
            return found[0] if is_a_word or _is_numa_node(found) else self._alias(found[0])
        hosts = expand_hosts(found[0])
        if any(self._alias(host) != host for host in hosts):
            return ",".join(self._alias(host) if self._alias(host) != host else self._stranger(host) for host in hosts)
        # No list of hosts, but a name may stand before the bracket: node07[3]
        head, bracket, rest = found[0].partition("[")
        return self._pattern.sub(self._replace, head) + bracket + self._pattern.sub(self._replace, rest)

    def _alias(self, name: str) -> str:
        if name in self._given:
            return self._given[name]
        return self._stranger(name) if _shape(name) in self._numbered else name

    def _stranger(self, host: str) -> str:
        """A host of the same cluster that had no part in the job."""
        return self._give(host, f"host-{self._kind(host)}")

    def _kind(self, host: str) -> str:
        """A dash before the number stays: it marks `train-1` as the host of pod `train-1-x7k2p`."""
        stem = host.lower().rstrip("0123456789")
        return self._key.letters(4, stem) + "-" * stem.endswith("-")

    def _give(self, name: str, stem: str) -> str:
        candidates = (stem + self._key.digits(7, name.lower(), attempt) for attempt in count())
        alias = next(its for its in candidates if self._owners.setdefault(its, name.lower()) == name.lower())
        self._given[name] = alias
        return alias


def _telling(names: Iterable[str]) -> list[str]:
    whole = {name.removeprefix("START").removeprefix("COMPLETE") for name in names}
    return sorted(name for name in whole if _NAME.fullmatch(name) and name.lower() not in _COMMON_NAMES)


def _any_of(names: Iterable[str]) -> str:
    """By their shapes: thousands of hosts have only a few, and `re` tries its choices one by one."""
    shapes = dict.fromkeys(_shape(name) for name in sorted(names, key=lambda name: (-len(name), name)))
    return rf"(?:{'|'.join(shapes) or '(?!)'})(?![A-Za-z\d])"


def _shape(name: str) -> str:
    r"""`gpu07` has the shape `gpu\d{2}`."""
    return "".join(rf"\d{{{len(part)}}}" if at % 2 else re.escape(part) for at, part in enumerate(_DIGITS.split(name)))


def _stands_as_user(found: re.Match[str]) -> bool:
    text, start = found.string, found.start()
    return text.startswith("@", found.end()) or bool(_BEFORE_A_USER.search(text, max(0, start - _LONGEST_PATH), start))


def _is_numa_node(found: re.Match[str]) -> bool:
    if not re.fullmatch(r"node\d", found[0]):
        return False
    text, start = found.string, found.start()
    line_start = text.rfind("\n", max(0, start - _LONGEST_NUMA_HEADER), start) + 1
    line = text[line_start : start + _LONGEST_NUMA_HEADER].partition("\n")[0]
    return text.endswith(("NUMA ", "/node/"), 0, start) or bool(_NUMA_HEADER.fullmatch(line))
