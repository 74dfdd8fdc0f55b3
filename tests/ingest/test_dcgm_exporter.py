import pytest

from rankscope_schemas.facts.base import Origin
from rankscope_schemas.facts.node import Gauge, GpuId, GpuSeen, GpuSeries
from tests.reading import facts, observed

LABELS = 'gpu="3",UUID="GPU-0b7e",pci_bus_id="00000000:4C:00.0",modelName="NVIDIA H200",Hostname="node07"'


def sample(name, value, labels=LABELS):
    return f"DCGM_FI_DEV_{name}{{{labels}}} {value}\n"


def series(*samples):
    found = facts("".join(samples), GpuSeries)
    assert len(found) == len({each.gauge for each in found})
    return {each.gauge: each for each in found}


def test_a_gpu_is_seen_once():
    (seen,) = facts(sample("GPU_TEMP", 61) + sample("XID_ERRORS", 0, LABELS + ',err_msg="No {Error}"'), GpuSeen)
    assert (seen.gpu, seen.origin, seen.model) == (
        GpuId(3, "0000:4c:00", "GPU-0b7e"),
        Origin(host="node07"),
        "NVIDIA H200",
    )


@pytest.mark.parametrize(
    ("name", "value", "gauge", "expected"),
    [
        ("GPU_UTIL", 1, Gauge.UTILISATION_PERCENT, 1),
        ("GPU_UTIL_RATIO", 0.97, Gauge.UTILISATION_PERCENT, 97),
        ("GPU_UTIL_RATIO", 97, Gauge.UTILISATION_PERCENT, 97),
        ("SM_CLOCK_HERTZ", "1.98e+09", Gauge.SM_CLOCK_MHZ, 1980),
        ("BOARD_POWER_WATTS", 612.5, Gauge.POWER_W, 612.5),
    ],
)
def test_names_and_units(name, value, gauge, expected):
    assert series(sample(name, value))[gauge].latest == pytest.approx(expected)


@pytest.mark.parametrize("blank", [0x7FFFFFF2, 0x7FFFFFFFFFFFFFF0, "140737488355330.000000", "NaN", "N/A"])
def test_a_blank_is_unknown(blank):
    assert series(sample("GPU_TEMP", blank)) == {}


def test_several_scrapes_make_one_series():
    heat = series(*(sample("GPU_TEMP", value) for value in (60, 90, 50, 80)))[Gauge.TEMPERATURE_C]
    assert (heat.count, heat.first, heat.latest, heat.low, heat.high, heat.mean) == (4, 60, 80, 50, 90, 70)
    assert [place.line for place in (heat.at, heat.high_at, heat.low_at, heat.last)] == [1, 2, 3, 4]


def test_time_stamps_order_the_samples():
    replays = series(sample("PCIE_REPLAY_COUNTER", "9 1774714031000"), sample("PCIE_REPLAY_COUNTER", "2 1774714001"))
    found = replays[Gauge.PCIE_REPLAYS]
    assert (found.first, found.latest, found.at.time.seconds, found.last.time.seconds) == (2, 9, 1774714001, 1774714031)


def test_the_clock_event_mask_becomes_shares():
    found = series(sample("CLOCKS_EVENT_REASONS", 0x1), sample("CLOCK_THROTTLE_REASONS", 0x48))
    assert {gauge: each.mean for gauge, each in found.items()} == {
        Gauge.SW_POWER_CAP: 0,
        Gauge.HW_SLOWDOWN: 0.5,
        Gauge.HW_THERMAL_SLOWDOWN: 0.5,
    }
    assert found[Gauge.HW_SLOWDOWN].count == 2


def test_mig_instances_share_a_temperature():
    heat = series(*(sample("GPU_TEMP", 40, f'{LABELS},GPU_I_ID="{part}"') for part in (1, 2)))[Gauge.TEMPERATURE_C]
    assert (heat.latest, heat.count) == (40, 1)


def test_different_counters_in_one_scrape_are_no_growth():
    link = 'gpu="3",gpu_uuid="GPU-0b7e",nvlink="4",hostname="node07"'
    errors = series(sample("NVLINK_REPLAY_ERROR_COUNT_TOTAL", 0), sample("NVLINK_CRC_FLIT_ERROR_TOTAL", 7, link))
    found = errors[Gauge.NVLINK_ERRORS]
    assert (found.first, found.latest, found.at.line) == (7, 7, 2)


def test_the_lower_power_limit_binds():
    assert series(sample("POWER_MGMT_LIMIT", 700), sample("ENFORCED_POWER_LIMIT", 400))[Gauge.POWER_LIMIT_W].high == 400


@pytest.mark.parametrize(
    ("labels", "origin"),
    [
        ('hostname="node07",pod_name="train-0"', Origin(host="node07", pod="train-0")),
        ('Hostname="node07",exported_pod="train-0",pod="metrics-x7k2p"', Origin(host="node07", pod="train-0")),
        ('Hostname="dcgm-exporter-x7k2p",pod="dcgm-exporter-x7k2p",instance="10.0.0.7:9400"', Origin(label="10.0.0.7")),
        ('Hostname="node07",pod=""', Origin(host="node07")),
    ],
)
def test_whose_gpu_it_is(labels, origin):
    assert facts(sample("GPU_TEMP", 61, f'gpu="3",{labels}'), GpuSeen)[0].origin == origin


def test_only_samples_are_a_scrape():
    assert observed(sample("ENC_UTIL", 0)).inputs[0].formats == ["dcgm-exporter"]
    assert observed('expr: DCGM_FI_DEV_GPU_TEMP{gpu="3"} > 85\n').inputs[0].state == "unrecognised"


@pytest.mark.parametrize("name", ["DEV_XID_ERRORS", "DEV_FB_USED", "PROF_SM_ACTIVE"])
def test_a_metric_that_no_rule_judges_names_its_gpus_and_makes_no_series(name):
    whole = "".join(f'DCGM_FI_{name}{{gpu="{gpu}",pod="train-{gpu}"}} 1\n' for gpu in (0, 1, 2, 1, 2))
    torn = f'DCGM_FI_{name}{{gpu="3",pod="train-3"}} 1 17\n'
    found = observed(whole + torn + torn.replace(" 17", "")).facts

    assert [(type(fact), fact.gpu.index, fact.origin.pod) for fact in found] == [
        (GpuSeen, gpu, f"train-{gpu}") for gpu in range(4)
    ]
