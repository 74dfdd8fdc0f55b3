"""A line that repeats an earlier one is only counted. That must give what reading each line would."""

import random
import re
import time

import pytest

from rankscope_ingest.readers.kernel import reader
from rankscope_schemas.facts.node import NodeEvent, Xid
from rankscope_schemas.facts.signs import Sign
from tests.reading import facts, observed

XID = "NVRM: Xid (PCI:0000:4c:00): 79, pid=7712, name=python, GPU has fallen off the bus."
HUNG = "INFO: task python:7712 blocked for more than 122 seconds."
FRAME = " nfs_wait_on_request+0x4b/0x60 [nfs]"
MESSAGES = (
    XID,
    "NVRM: GPU 0000:4c:00.0: GPU has fallen off the bus.",
    "NVRM: Xid (PCI:0000:4c:00): 13, pid=1, name=python, Graphics SM Warp Exception",
    "NVRM: Xid (PCI:0000:4c:00): 13, pid=1, name=python, Graphics Exception: ESR",
    "NVRM: Xid (PCI:0000:4c:00): 13, pid=1, name=python, Graphics Exception: ESR 0x546f30=0x124000e",
    "NVRM: Xid (PCI:0000:4c:00): 13, pid=1, name=python, Graphics node7:41:42 [3] NCCL INFO Connected all rings",
    "NVRM: Xid (PCI:0000:4c:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 04",
    "NVRM: Xid (PCI:0000:4c:00): 149, NETIR_LINK_EVT Nonfatal XC0 i0 Link 04",
    "NVRM: Xid (PCI:0000:4c:00): 45, pid=1, name=python, Ch 00000009 caused by previous Xid 149",
    "NVRM: Xid (PCI:0000:4c:00): 45, pid=1, name=python, Ch 00000009 caused by previous Xid 48",
    "NVRM: Xid (PCI:0000:4c:00): 119, Timeout after 6s of waiting for RPC response from GPU2 GSP!",
    "NVRM: Xid (PCI:0000:4c:00): 119, Timeout after 6s of waiting for RPC response from GPU3 GSP!",
    "pcieport 0000:48:01.0: AER: Corrected error received: 0000:4c:00.0",
    "nvidia 0000:4c:00.0: PCIe Bus Error: severity=Corrected, type=Physical Layer",
    "{2}[Hardware Error]: event severity: fatal",
    "{2}[Hardware Error]:   section_type: memory error",
    "nfs: server filer2 not responding, token=hf_abcdefghijklmnopqrstuvwxyz",
    "usb 1-1: new device",
)
HEADS = (
    "[{uptime:12.6f}] ",
    "[%a %b %d %H:%M:%S %Y] ",
    "%b %d %H:%M:%S node{host} kernel: [{uptime:12.6f}] ",
    "kern  :err   : %Y-%m-%dT%H:%M:%S,{number:06}+01:00 ",
    "4,{number},{micros},-;",
    "node{host}: [{uptime:12.6f}] ",
)


def storm(head, rng):
    """Bursts of messages, with pauses about as long as folding allows, clocks that are set back, and reboots."""
    now, uptime = 1774714001, 900
    for number in range(1000):
        step = rng.choice([299, 301, 150, -200]) if rng.random() < 0.02 else rng.random()
        now, uptime = now + step, 20 if rng.random() < 0.002 else abs(uptime + step)
        stamp = time.strftime(head, time.gmtime(now))
        yield stamp.format(uptime=uptime, micros=int(uptime * 1e6), number=number, host=rng.randrange(2))
        yield (rng.choice([HUNG, FRAME]) if rng.random() < 0.02 else rng.choice(MESSAGES)) + "\n"


@pytest.mark.parametrize("head", HEADS)
def test_counting_repeats_gives_what_reading_them_does(head, monkeypatch):
    log = "".join(storm(head, random.Random(head)))
    counted = observed(log).facts
    monkeypatch.setattr(reader, "LIKENESS", re.compile("(?!)"))

    assert counted == observed(log).facts
    assert max(fact.count for fact in counted) > 5


@pytest.mark.parametrize("head", HEADS)
def test_a_storm_whose_lines_name_other_addresses_is_only_counted(head, monkeypatch):
    read_xid, read = reader.read_xid, []
    monkeypatch.setattr(reader, "read_xid", lambda line: read.append(line) or read_xid(line))
    stamp = time.strftime(head, time.gmtime(1774714001))
    heads = (stamp.format(uptime=900 + n / 1000, micros=900_000_000 + n, number=n, host=1) for n in range(100))
    log = "".join(f"{its}NVRM: Xid (PCI:0000:4c:00): 13, ESR {n:#x}=0x24\n" for n, its in enumerate(heads))

    (xid,) = facts(log, Xid)

    assert xid.count == 100
    assert len(read) <= 2  # the first also hits the sampled triggers
    assert xid.last.text.endswith("ESR 0x63=0x24")


def test_a_storm_of_several_blocks_is_one_fact():
    (xid,) = facts("".join(f"[{5000 + n / 100:12.6f}] {XID}\n" for n in range(12_000)), Xid)

    assert (xid.count, xid.at.line, xid.last.line, xid.last.time.seconds) == (12_000, 1, 12_000, 5119.99)
    assert xid.last.text == f"[ 5119.990000] {XID}"


def test_a_stack_is_followed_into_the_next_block():
    head = f"[Sat Mar 28 16:06:41 2026] {HUNG}\n"
    filler = "x" * (2**20 - len(head) - 5) + "\n"

    (event,) = facts(f"{filler}{head}[Sat Mar 28 16:06:41 2026] {FRAME}\n", NodeEvent)

    assert event.sign is Sign.BLOCKED_ON_STORAGE
