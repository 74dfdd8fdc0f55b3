"""Most lines of a scrape take a short cut. That must give what reading each with care would."""

import pickle

import pytest

from rankscope_ingest.line import Block
from rankscope_ingest.readers import scrapes
from rankscope_ingest.readers.dcgm_exporter import DcgmExporter
from rankscope_schemas.facts.node import GpuSeries
from tests.reading import facts, observed

SERIES = (
    'DCGM_FI_DEV_GPU_TEMP{{{extra}gpu="{n}"}} {value}',
    'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{{{extra}gpu="{n}"}} {value} 17747140{value}000',
    'amd_gpu_power_usage{{{extra}gpu_id="{n}"}} {value}',
    'node_network_transmit_bytes_total{{{extra}device="eth{n}"}} {value}',
)


def scrape(shape="{}", extra=""):
    lines = (one.format(extra=extra, n=n, value=value) for value in (64, 32, 96) for one in SERIES for n in range(3))
    return "".join(shape.format(line) + "\n" for line in lines).encode()


@pytest.mark.parametrize(
    "content",
    [
        *map(scrape, ("{}", "node07: {}", "[rank3]: {}", "{}\r", " {} ", "  0 100\r{}", "2026-03-28T16:19:30Z {}")),
        scrape('DCGM_FI_DEV_FB_FREE{{gpu="[rank1]: {}'),
        scrape().replace(b"} ", b"}\t"),
        scrape().removesuffix(b"\n"),
        scrape(extra='note="Zürich",').replace(b"h", b"h\xff", 9),
        scrape(extra='note="a} b",'),
        scrape(extra='started="2026-03-28 16:19:30",'),
        scrape(extra=f'note="{"long " * 90}",'),
    ],
    ids=lambda content: content[:40].decode(errors="replace"),
)
def test_the_short_cut_changes_nothing(content, monkeypatch):
    quick = observed(content).facts
    monkeypatch.setattr(scrapes, "_plain_origin", lambda _prefix, _labels: None)

    assert quick == observed(content).facts
    assert [fact.count for fact in quick if isinstance(fact, GpuSeries)] == [3] * 15


def test_a_torn_line_lends_its_value_to_no_other():
    lines = (f'amd_gpu_power_usage{{gpu_id="0"}} {tail}\n' for tail in (50, 60, "99 17", 60))
    (power,) = facts("".join(lines), GpuSeries)

    assert (power.count, power.high, power.latest) == (3, 60, 60)


def test_a_secret_in_a_label_is_masked_in_every_quote():
    found = repr(observed(scrape(extra='key="hf_abcdefghijklmnopqrstuvwxyz",')).facts)

    assert "<masked>" in found
    assert "hf_abc" not in found


def test_forgetting_label_sets_loses_no_sample(monkeypatch):
    remembered = facts(scrape(), GpuSeries)
    monkeypatch.setattr(scrapes, "_MOST_REMEMBERED", 2)

    assert facts(scrape(), GpuSeries) == remembered


def test_a_reader_can_go_on_in_another_process():
    reader = DcgmExporter()
    list(reader.read_block(Block("file", 1, scrape())))
    reader = pickle.loads(pickle.dumps(reader))
    list(reader.read_block(Block("file", 37, scrape())))

    assert {series.count for series in reader.finish()} == {6}
