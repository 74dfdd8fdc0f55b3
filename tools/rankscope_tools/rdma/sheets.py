"""The two results as text or Markdown."""

import re
import shlex
from collections import Counter

from rankscope_report.sheet import Row, Sheet, Table
from rankscope_report.words import counted, listing, sentence
from rankscope_tools.rdma.model import Bandwidth, Environment, Link, Port

_PORT_HEADINGS = ("port", "PCI", "netdev", "NUMA", "vendor", "firmware", "link", "state", "Gb/s", "GID", "use")
_LINK_HEADINGS = ("client port", "server port", "address", "Gb/s", "link rate", "share", "status")


def render_environment(environment: Environment, markdown: bool) -> str:
    """Commands are neither wrapped nor escaped, so that they can be pasted."""
    sheet = _environment_sheet(environment)
    blocks = [sheet.as_markdown() if markdown else sheet.as_text()]
    if environment.env:
        exports = "\n".join(f"export {name}={_quoted(value)}" for name, value in environment.env.items())
        for title, commands in (("Variables", exports), ("Container (set IMAGE first)", environment.docker)):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", commands))])
            blocks.append(f"## {title}\n\n{fence}sh\n{commands}\n{fence}" if markdown else f"# {title}\n{commands}")
    return "\n\n".join(blocks)


def _quoted(value: str) -> str:
    """zsh would take a bare =word for the path of a command."""
    quoted = shlex.quote(value)
    return f"'{quoted}'" if quoted.startswith("=") else quoted


def _environment_sheet(environment: Environment) -> Sheet:
    ports = environment.devices
    if not ports:
        return Sheet("No RDMA devices", " ".join(environment.warnings), [])
    chosen = [port for port in ports if not port.left_out]
    kinds = [f"{count} x {kind}" for kind, count in Counter(map(_kind, chosen)).items()]
    return Sheet(
        f"Use {len(chosen)} of {counted(len(ports), 'RDMA port')}" if chosen else "No RDMA port can be used",
        f"{listing(kinds)}." if chosen else "The last column says why.",
        [Table(_PORT_HEADINGS, [_port_row(port) for port in ports])],
        [*(f"Warning: {warning}" for warning in environment.warnings), *environment.notes],
    )


def _kind(port: Port) -> str:
    layer = "RoCE" if port.is_roce else "InfiniBand" if port.link_layer == "InfiniBand" else None
    rate = f"at {port.rate_gbits_s:g} Gb/s" if port.rate_gbits_s else None
    return " ".join(filter(None, [port.vendor or "unknown vendor", layer, rate]))


def _port_row(port: Port) -> Row:
    ipv6_gid = None if port.ipv6_gid_index is None else f"{port.ipv6_gid_index} (IPv6)"
    return (
        port.label,
        port.pci,
        port.netdev,
        _number(port.numa_node),
        port.vendor,
        port.firmware,
        port.link_layer,
        port.state,
        _number(port.rate_gbits_s) if port.is_active else None,  # a port that is down shows a made-up rate
        _number(port.gid_index) or ipv6_gid,
        f"no: {port.left_out}" if port.left_out else "yes",
    )


def bandwidth_sheet(result: Bandwidth) -> Sheet:
    counts = Counter[str](link.status for link in result.links)
    words = {"failed": "failed", "slow": "slow", "error": "not judged", "ok": "good"}
    tally = listing([f"{counts[status]} {word}" for status, word in words.items() if status in counts])
    return Sheet(
        f"{counted(len(result.links), 'RDMA link')}: {tally}",
        f"RDMA writes from {result.client} (client) to {result.server} (server), one link at a time.",
        [Table(_LINK_HEADINGS, [_link_row(link) for link in result.links])],
        [*(f"{link.client_port}: {sentence(link.reason)}" for link in result.links if link.reason), *result.notes],
    )


def _link_row(link: Link) -> Row:
    measured = None if link.gbits_s is None else f"{link.gbits_s:.1f}"
    share = f"{link.gbits_s / link.rate_gbits_s:.0%}" if link.gbits_s is not None and link.rate_gbits_s else None
    return link.client_port, link.server_port, link.address, measured, _number(link.rate_gbits_s), share, link.status


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:g}"
