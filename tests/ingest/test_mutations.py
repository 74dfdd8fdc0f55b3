"""Spoilt input of every reader goes the whole way, with no crash and no hang. Seeded, so a failure comes again."""

import json
import random

import pytest

from tests.drills import IS_DRILL
from tests.dumps import dump
from tests.ingest.mutations import flood_lines, flood_piece, mutated
from tests.ingest.seeds import KINDS, seeds
from tests.ingest.whole_path import survived

EXAMPLES, FLOODS, FLOOD_BYTES = (20, 2, 200_000) if IS_DRILL else (2, 0, 0)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_spoilt_input_neither_crashes_nor_hangs(kind):
    assert seeds()[kind], "this reader has no seed: add a file to tests/ingest/samples/"
    for number in range(EXAMPLES + FLOODS):
        chance = random.Random(f"{kind.__name__} {number}")
        files, name = chance.choice(seeds()[kind])
        if number < EXAMPLES:
            content = mutated(files[name], chance)
        else:
            content = chance.choice((flood_lines, flood_piece))(files[name], chance, FLOOD_BYTES)
        try:
            survived(files | {name: content})
        except BaseException as error:
            error.add_note(f"example {number}, {name}: {content[:3000]!r}")
            raise


def _dump_of_two_spellings():
    document = dump("0:all_reduce?", "0:all_gather?", groups={"0": range(2)})
    document["entries"][0]["process_group"] = ("other", "")
    return json.dumps(document)


def _stack(**frame):
    frame = {"name": "load", "filename": "/app/data.py", "line": 12} | frame
    return json.dumps([{"pid": 7, "thread_id": 1, "thread_name": "MainThread", "frames": [frame]}])


ENDLESS = "9" * 5000
RAS = '{"nccl_version": "2.27", "communicators_count": 1,\n"communicators": [{"hash": "0x1", "size": %s, "ranks": [\n%s'
FOUND = {
    "an endless rank": f"#  Rank {ENDLESS} Group  0 Pid   4411 on node1 device  0 [0x17] NVIDIA H100",
    "an endless exit code": f"torch.distributed.elastic.multiprocessing.api: [ERROR] failed (exitcode: {ENDLESS}) "
    "local_rank: 0 (pid: 7) of binary: python",
    "an endless process id in a trace": '{"traceEvents": [{"ph": "X", "name": "a"b", "ts": 1, "dur": 1, '
    f'"pid": {ENDLESS}}}]}}',
    "an endless time in the journal": f'{{"__REALTIME_TIMESTAMP":"{"9" * 400}","MESSAGE":"NVRM: Xid (PCI:0000:c3:00): 79,"}}',
    "a raised digit as a size": RAS % ('"\u00b2"', ""),
    "a raised digit as a process id": RAS % (2, '{"rank": 0, "host": "a", "pid": "\u00b2", "nvml_dev": 0}'),
    "a stack whose line is no number": _stack(line=None),
    "a NUL and half a character in a stack": _stack(name="a\0\ud800", filename="/app/\0\ud800.py"),
    "a NUL and half a character in a hostfile": json.dumps([{"ssh": "a\0\ud800", "ips": [], "rdma": [None]}]),
    "a NUL and half a character in the journal's host": '{"__REALTIME_TIMESTAMP":"1774714001000000",'
    '"_HOSTNAME":"a\\u0000\\ud800","MESSAGE":"NVRM: Xid (PCI:0000:c3:00): 79, GPU has fallen off the bus."}',
    "a NUL in YAML": 'apiVersion: v1\nkind: Pod\nmetadata:\n  name: "a\\0"\nstatus:\n  phase: Failed\n  reason: Evicted\n',
    "an endless host name": f'DCGM_FI_DEV_GPU_TEMP{{gpu="0",Hostname="{"a" * 600_000}"}} 40',
    "one group under two names": _dump_of_two_spellings(),
}


@pytest.mark.parametrize("name", FOUND)
def test_what_once_crashed(name):
    survived({"trace_0": FOUND[name].encode() + b"\n", "notes.txt": b"Lunch is at noon.\n"}, cpu_s=10)


@pytest.mark.parametrize(
    "line",
    [
        "mlx5_{0} port 1 ==> eth{0} (Down)\n",
        "GPU {0}: NVIDIA H100 (UUID: GPU-{0:08}-0000-0000-0000-000000000000)\n"
        'DCGM_FI_DEV_GPU_TEMP{{gpu="{0}",UUID="GPU-{0:08}-0000-0000-0000-000000000000",device="nvidia{0}"}} 40\n',
    ],
    ids=["ports", "gpus"],
)
@pytest.mark.drill
def test_a_host_with_thousands_of_devices_takes_no_quadratic_time(line):
    files, _ = seeds()[KINDS[0]][0]
    assert survived(files | {"node1/devices.txt": "".join(map(line.format, range(10_000))).encode()})
