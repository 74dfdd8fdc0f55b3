"""Aliases for IP addresses, MAC addresses, GIDs and GUIDs, in each spelling that the tools have for them."""

import re
from functools import cache
from ipaddress import IPv4Address, IPv6Address

from rankscope_bundle.compiled import Clues
from rankscope_tools.privacy.key import Key

_HEX = "[0-9a-fA-F]"
_ADDRESS = re.compile(
    "|".join(
        (
            # GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:02:00:04      (perftest, in decimal)
            r"(?<=GID: )(?P<decimal_gid>\d{2,3}(?::\d{2,3}){15})",
            # GID 3 (0/400020AFFFF0000)      (NCCL, each half little-endian)
            r"(?<=\d \()(?P<nccl_gid>(?:0|80FE|[0-9A-F]{9,16})/[0-9A-F]{9,16})(?=\))",
            # Port GUID: 0x0c42a10300171234      node_guid:  0c42:a103:0017:1234
            rf"(?P<label>(?:GUID|guid)[\"':= \t]{{1,40}}(?:0x)?)(?P<guid>{_HEX}{{4}}(?::?{_HEX}{{4}}){{3}})\b",
            # link/ether 0c:42:a1:17:12:34, and InfiniBand's 20 bytes
            rf"(?<![\w:])(?P<hardware>{_HEX}{{2}}(?:(?::{_HEX}{{2}}){{19}}|(?::{_HEX}{{2}}){{5}}))(?![\w:])",
            # With a digit, unlike C++'s face::add.
            r"(?<![\w.])(?=[a-fA-F:]{0,39}\d)"
            rf"(?P<v6>{_HEX}{{4}}(?:(?::{_HEX}{{1,4}}){{7}}|(?::{_HEX}{{1,4}}){{0,6}}:(?::{_HEX}{{1,4}}){{1,6}}))"
            r"(?!\w|\.\d)",
            # A full stop may end the sentence.
            r"(?<![\d.])(?P<v4>\d{1,3}(?:\.\d{1,3}){3})(?!\d|\.\d)",
        )
    )
)
# One of these is in every line that holds an address, and they are found far faster.
_CLUES = (r"\d\.\d{1,3}\.\d{1,3}\.\d", f"{_HEX}::{_HEX}", f"(?::{_HEX}{{1,4}}){{5}}", "GUID|guid", r"GID \d")
# nvidia-cublas-cu12==12.4.5.8      fw_ver: 233.0.152.2      libcudnn.so.9.1.0.70
_BEFORE_A_VERSION = re.compile(r"(?i)(?:version|firmware|fw[ _]?ver|\bfw)\W{0,40}$|(?:==|\.so\.|\bv|cu\d\d\W{1,40})$")
# These say what kind of address it is, and not whose: nothing, loopback, netmasks, and Docker's own bridge.
_NOBODYS = re.compile(r"(?:0|127|22[4-9]|2[3-5]\d)\.|172\.17\.0\.")
_TWO_BYTE_NETWORKS = re.compile(r"169\.254\.|192\.168\.|172\.")
_MAKER_BYTES = 3


class Addresses:
    """Two addresses that share their first bytes still do so, and an address stays of its kind."""

    def __init__(self, key: Key) -> None:
        self._key = key
        self._clues = Clues(_CLUES)
        self._shuffled = cache(self._shuffle)
        self.given: dict[str, str] = {}

    def rewrite(self, text: str) -> str:
        return "\n".join(
            _ADDRESS.sub(self._replace, line) if self._clues.found_in(line.encode(errors="replace")) else line
            for line in text.split("\n")
        )

    def _replace(self, found: re.Match[str]) -> str:
        kind = found.lastgroup or ""
        real = found[kind]
        if kind == "v4" and _BEFORE_A_VERSION.search(found.string, max(0, found.start() - 60), found.start()):
            return real
        if real not in self.given:
            try:
                self.given[real] = self._alias(kind, real)
            except ValueError:  # it only looks like one
                return found[0]
        return (found["label"] or "") + self.given[real]

    def _alias(self, kind: str, text: str) -> str:
        match kind:
            case "v4":
                return str(IPv4Address(self._v4(IPv4Address(text).packed)))
            case "v6":
                alias = self._v6(IPv6Address(text).packed)
                return alias.hex(":", 2) if len(text) == 39 else IPv6Address(alias).compressed
            case "decimal_gid":
                return ":".join(f"{byte:02}" for byte in self._v6(bytes(map(int, text.split(":")))))
            case "nccl_gid":
                alias = self._v6(b"".join(int(half, 16).to_bytes(8, "little") for half in text.split("/")))
                return "/".join(f"{int.from_bytes(half, 'little'):X}" for half in (alias[:8], alias[8:]))
            case "guid":
                alias = self._scramble(bytes.fromhex(text.replace(":", "")), _MAKER_BYTES)
                return alias.hex(":", 2) if ":" in text else alias.hex()
            case _:
                return self._scramble(bytes.fromhex(text.replace(":", "")), _MAKER_BYTES).hex(":")

    def _v4(self, address: bytes) -> bytes:
        text = str(IPv4Address(address))
        return address if _NOBODYS.match(text) else self._scramble(address, 2 if _TWO_BYTE_NETWORKS.match(text) else 1)

    def _v6(self, address: bytes) -> bytes:
        if IPv6Address(address).ipv4_mapped:
            return address[:12] + self._v4(address[12:])
        if address.startswith(b"\xfe\x80"):
            return address[:8] + self._scramble(address[8:], _MAKER_BYTES)
        return address if address.startswith((b"\0", b"\xff")) else self._scramble(address, 2)

    def _scramble(self, address: bytes, kept: int) -> bytes:
        if len(set(address)) == 1:
            return address  # unset, or broadcast
        return address[:kept] + bytes(self._shuffled(address[:at])[address[at]] for at in range(kept, len(address)))

    def _shuffle(self, prefix: bytes) -> list[int]:
        """0 and 255 stay, for a network and its broadcast address."""
        return [0, *sorted(range(1, 255), key=lambda byte: self._key.digest(prefix, byte)), 255]
