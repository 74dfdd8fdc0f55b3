"""Judges what ib_write_bw printed against the link's rate."""

import re
from typing import NamedTuple

from rankscope_cluster.programs import Outcome
from rankscope_tools.rdma.model import Status

# Headers cost up to 8% (RoCE at an MTU of 1024). Half the lanes, or a PCIe generation less, leave 65% at most.
LEAST_SHARE = 0.8

#  #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
_HEADER = re.compile(r"BW average\[(Gb|MB|MiB)/sec\]")
#  1048576    139500           0.00               390.12               0.046506
_ROW = re.compile(r"\s*\d+\s+\d+\s+\d+\.\d+\s+(\d{1,12}\.\d+)\s+\d+\.\d+")
# "MB/sec" has always meant MiB.
_GBITS_S = {"Gb": 1.0, "MB": 2**20 * 8 / 1e9, "MiB": 2**20 * 8 / 1e9}
#  Failed status 12: wr_id 0 syndrom 0x81
_LINK_FAULT = re.compile(
    r"Failed status \d+.*|Failed to complete run_iter.*|Failed to modify QP.* to RTR.*|Couldn't connect to .*"
    r"|Port number \d+ state is .*"
)
#  Couldn't allocate MR
_HOST_FAULT = re.compile(
    r"Couldn't (?:allocate|create|listen).*|Unable to find the Infiniband.*|IB device \S+ not found"
    r"|.*(?:unrecognized option|error while loading shared|does not support the kernel ABI).*"
)


class Judgement(NamedTuple):
    status: Status
    reason: str | None = None
    gbits_s: float | None = None


def judge(client: Outcome, server_output: str, rate_gbits_s: float | None) -> Judgement:
    """A fault outranks the rows before it. One of either host's set-up says nothing about the link."""
    printed = {"client": f"{client.stdout}\n{client.stderr}", "server": server_output}
    gbits_s = measured_gbits_s(client.stdout)
    if client.state != "ran" or gbits_s is None:
        for end, text in printed.items():
            if fault := _HOST_FAULT.search(text):
                hint = "; raise the limit on locked memory (ulimit -l)" if "allocate MR" in fault[0] else ""
                return Judgement("error", f'ib_write_bw could not start on the {end}: "{fault[0].strip()}"{hint}')
    for end, text in printed.items():
        if fault := _LINK_FAULT.search(text):
            return Judgement("failed", f'the {end} reported "{fault[0].strip()}"', gbits_s)
    if client.state == "timed_out":
        return Judgement("failed", "ib_write_bw did not finish in time", gbits_s)
    if gbits_s is None or client.state != "ran":
        words = (client.stderr.strip() or server_output.strip() or "nothing").splitlines()[-1].strip()[:200]
        if gbits_s is None:
            return Judgement("error", f'ib_write_bw gave no result; its last words were "{words}"')
        return Judgement("failed", f'ib_write_bw failed after its first result: "{words}"', gbits_s)
    if rate_gbits_s is None:
        return Judgement("error", "sysfs gives no rate for this link, so the result cannot be judged", gbits_s)
    if gbits_s < LEAST_SHARE * rate_gbits_s:
        reason = (
            f"below {LEAST_SHARE:.0%} of the link's rate; check both ends' error counters and PCIe links, "
            "and whether other traffic shares the path"
        )
        return Judgement("slow", reason, gbits_s)
    return Judgement("ok", None, gbits_s)


def measured_gbits_s(output: str) -> float | None:
    """The average of the last row. The peak is 0.00 in a run of a set duration."""
    scale = gbits_s = None
    for line in output.splitlines():
        if header := _HEADER.search(line):
            scale = _GBITS_S[header[1]]
        elif scale and (row := _ROW.match(line)):
            gbits_s = round(float(row[1]) * scale, 2)
    return gbits_s
