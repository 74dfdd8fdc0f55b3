import os
import sys

import pytest

from rankscope_schemas.facts.load import Load, LoadSeries
from rankscope_tools.collect import proc_tables, samplers
from rankscope_tools.collect.keeper import Keeper
from rankscope_tools.collect.manifest import Manifest
from rankscope_tools.collect.readings import new_lines
from rankscope_tools.collect.spool import Spool
from rankscope_tools.collect.table import Item, When
from tests.reading import facts
from tests.servers import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def levels(monkeypatch, table, file, before, after):
    """What the readers make of a table, for a file of /proc that changes in 10 s."""
    with monkeypatch.context() as patch:
        patch.setattr(proc_tables.time, "monotonic", lambda: 0)
        patch.setattr(proc_tables, "_clock", lambda: "10:00:00")
        file.write_text(before)
        text = next(table)
        patch.setattr(proc_tables.time, "monotonic", lambda: 10)
        patch.setattr(proc_tables, "_clock", lambda: "10:00:10")
        file.write_text(after)
        text += next(table)
    return {(its.load, its.device): its.mean for its in facts(text, LoadSeries) if not its.since_boot and its.at.time}


def test_cpus_from_proc(tmp_path, monkeypatch):
    ticks = "cpu  1000 0 500 9000 100 0 10 0 0 0\n", "cpu  1500 0 550 9200 300 0 60 0 0 0\n"
    assert levels(monkeypatch, proc_tables.cpus(tmp_path), tmp_path / "stat", *ticks) == {
        (Load.CPU_BUSY_PERCENT, None): 60,
        (Load.IOWAIT_PERCENT, None): 20,
        (Load.SOFTIRQ_PERCENT, None): 5,
    }


def test_disks_from_proc(tmp_path, monkeypatch):
    rows = "259 0 nvme9n1 10 0 80 5 10 0 80 5 0 100 0\n", "259 0 nvme9n1 110 0 20560 4005 20 0 280 25 0 9600 0\n"
    assert levels(monkeypatch, proc_tables.disks(tmp_path), tmp_path / "diskstats", *rows) == {
        (Load.DISK_BUSY_PERCENT, "nvme9n1"): 95,
        (Load.DISK_READ_BYTES_S, "nvme9n1"): 1 << 20,
        (Load.DISK_WRITTEN_BYTES_S, "nvme9n1"): 10240,
        (Load.DISK_WAIT_MS, "nvme9n1"): 40,
    }


def test_loader_workers_from_proc(tmp_path, monkeypatch):
    (tmp_path / "41").mkdir()
    stat, second = (
        "41 (pt_data_worker) R 7 7 7 0 -1 4194304 0 0 0 0 {} {} 0 0 20 0 1 0 555 0 0\n",
        os.sysconf("SC_CLK_TCK"),
    )
    rows = stat.format(second, 0), stat.format(9 * second, second)
    assert levels(monkeypatch, proc_tables.processes(tmp_path), tmp_path / "41" / "stat", *rows) == {
        (Load.LOADER_CPU_PERCENT, "41"): 90
    }


def test_a_long_stream_keeps_its_start_and_its_end_in_whole_lines(tmp_path):
    spool, data = Spool(tmp_path / "out.log", 100), "".join(f"step {step:04}\n" for step in range(999)).encode()
    for start in range(0, len(data), 17):
        spool.write_lines(data[start : start + 17])
    first, previous, latest = (tmp_path / f"out.log{suffix}" for suffix in (".2", ".1", ""))
    assert data.startswith(first.read_bytes())
    assert data.endswith(b"\n" + previous.read_bytes() + latest.read_bytes())
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 400


def test_each_part_of_a_long_sampling_has_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(samplers, "_PART_BYTES", 10)
    (tmp_path / "tool").write_text("#!/bin/sh\necho 'header of the table'; exec sleep 600\n")
    (tmp_path / "tool").chmod(0o755)
    keeper = Keeper()
    sampling = samplers.Samplers(Manifest(tmp_path), keeper, 1)
    sampling.start([Item("tool", When.SAMPLED, "rows.txt", (str(tmp_path / "tool"),))])
    eventually((tmp_path / "rows.txt.2").exists)
    sampling.stop()
    sampling.threads[0].join()
    keeper.close()
    assert {(tmp_path / f"rows.txt.{part}").read_text() for part in (1, 2)} == {"header of the table\n"}


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [("ab", "ab", ""), ("ab", "abb", "b"), ("abc", "bcd", "d"), ("ab", "cd", "cd")],
)
def test_only_new_kernel_lines_count_though_the_ring_wraps_and_stamps_move(before, after, new):
    def lines(messages, stamp):
        return "".join(f"2026-03-28T16:00:00,{stamp}+00:00 {message}\n" for message in messages)

    assert new_lines(lines(before, 100001), lines(after, 100003)) == lines(new, 100003)
