"""Asks for the series of some hosts, and tells whose each is. Sites name a host in one of several labels."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

# The first that names one of the job's hosts counts. `Hostname` is the pod's name unless the exporter is told its node.
_LABELS = ("node", "kubernetes_node", "Hostname", "hostname", "nodename", "instance")
_PORT = re.compile(r":\d+$")
_IPV4 = re.compile(r"[\d.]+")


def one_of(patterns: Iterable[str]) -> str:
    """A PromQL string. JSON's escapes are among its own."""
    return json.dumps("|".join(patterns))


def _first_part(name: str) -> str:
    return name if _IPV4.fullmatch(name) else name.split(".")[0]


class Hosts:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._by_first_part: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_first_part[_first_part(name.lower())].append(name)
        self._at_address: dict[str, str | None] = {}

    def learn_addresses(self, unames: Iterable[Mapping[str, str]]) -> None:
        """From `node_uname_info`, for targets that are scraped by address. One that had two hosts tells nothing."""
        for labels in unames:
            address = _PORT.sub("", labels.get("instance", ""))
            if (host := self.owner(labels)) and _IPV4.fullmatch(address) and not address.startswith("127."):
                self._at_address[address] = host if self._at_address.get(address, host) == host else None

    def query(self, metrics: Iterable[str], window_s: int, matcher: str = "") -> str:
        """Each step's last real sample: a bare selector would repeat a dead exporter's for five minutes."""
        stems = "|".join(map(re.escape, [*self._by_first_part, *self._at_address]))
        named = one_of([rf"(?i)({stems})(\..+)?(:\d+)?"])
        selectors = (f"__name__=~{one_of(metrics)},{label}=~{named},{matcher}" for label in _LABELS)
        return " or ".join(f"last_over_time({{{selector}}}[{window_s}s])" for selector in selectors)

    def owner(self, labels: Mapping[str, str]) -> str | None:
        for label in _LABELS:
            if not (name := _PORT.sub("", labels.get(label, "")).lower()):
                continue
            # node07 is node07.a.example, and node07.b.example is not.
            fitting = [
                host
                for host in self._by_first_part.get(_first_part(name), ())
                if f"{host.lower()}.".startswith(f"{name}.") or name.startswith(f"{host.lower()}.")
            ]
            if fitting:
                return fitting[0] if len(fitting) == 1 else None
        return self._at_address.get(_PORT.sub("", labels.get("instance", "")))
