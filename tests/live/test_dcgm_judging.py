"""What a run of scrapes says of a node."""

from datetime import UTC, datetime, timedelta

import pytest

from rankscope_ingest.live.dcgm.node_state import NodeState
from rankscope_ingest.live.dcgm.recent import KEPT_SCRAPES, RecentScrapes
from rankscope_ingest.live.dcgm.scrape import ScrapeFailed, ScrapeParser
from rankscope_simulator.exporter import FAULTS, SimulatedGpus

START = datetime(2026, 3, 28, 16, tzinfo=UTC)
STEP = timedelta(seconds=15)
BLANK = 0x7FFFFFF2
USUAL = {"SM_CLOCK": 1980, "GPU_TEMP": 60, "GPU_UTIL": 99, "CLOCKS_EVENT_REASONS": 4, "XID_ERRORS": 0}


def series(name, gpu, value, more="", card=None):
    labels = f'gpu="{gpu}",UUID="GPU-{card or gpu}",pci_bus_id="00000000:1{gpu}:00.0",Hostname="n1"{more}'
    return f"DCGM_FI_DEV_{name}{{{labels}}} {value}\n"


def scrape(gpus=range(4), **of_gpu_1):
    """A value of None leaves the series out."""
    values = {gpu: USUAL | (of_gpu_1 if gpu == 1 else {}) for gpu in gpus}
    names = USUAL | of_gpu_1
    return "".join(series(n, gpu, its[n]) for n in names for gpu, its in values.items() if its.get(n) is not None)


HOT, COOL, FAILED = scrape(GPU_TEMP=94), scrape(), ""


class Watch:
    def __init__(self, last=None, after=STEP):
        self.state, self.parser = NodeState("n1", last), ScrapeParser()
        self.at = last.observed_at + after - STEP if last else START - STEP

    def see(self, *bodies, after=STEP):
        """The first letter of the state after each scrape."""
        letters = ""
        for body in bodies:
            self.at += after
            try:
                self.state.see(self.parser.parse(body.encode()), self.at)
            except ScrapeFailed as error:
                self.state.fail(str(error))
            self.last = self.state.observation(self.at, self.at + STEP)
            letters += self.last.state[0]
        return letters

    @property
    def faults(self):
        return [(fault.kind, fault.gpu, fault.needs) for fault in self.last.faults]


@pytest.fixture
def watch():
    watch = Watch()
    assert watch.see(COOL) == "h"
    return watch


@pytest.mark.parametrize(
    ("readings", "kind"),
    [
        ({"GPU_TEMP": 90}, "heat"),
        ({"GPU_TEMP": None, "GPU_TEMP_CELSIUS": 95}, "heat"),
        ({"GPU_TEMP": 86, "SM_CLOCK": 1200, "CLOCKS_EVENT_REASONS": None}, "heat"),
        ({"CLOCKS_EVENT_REASONS": 0x20}, "heat"),
        ({"CLOCKS_EVENT_REASONS": 0x48}, "heat"),
        ({"CLOCKS_EVENT_REASONS": None, "CLOCK_THROTTLE_REASONS": 0x40}, "heat"),
        ({"CLOCKS_EVENT_REASONS": 0x8}, "slowdown"),
        ({"CLOCKS_EVENT_REASONS": 0x8C}, "slowdown"),
    ],
)
def test_heat_and_slowdown_take_three_scrapes_and_end_with_their_sign(watch, readings, kind):
    assert watch.see(*[scrape(**readings)] * 3) == "hhd"
    assert watch.faults == [(kind, 1, "time")]
    over = {name: USUAL.get(name, 0) if value else None for name, value in readings.items()}
    assert watch.see(scrape(**over)) == "h"


@pytest.mark.parametrize(
    "readings",
    [
        {"CLOCKS_EVENT_REASONS": 0x1 | 0x2 | 0x4 | 0x10 | 0x100},
        {"CLOCKS_EVENT_REASONS": 0x20, "GPU_UTIL": 0, "SM_CLOCK": 210, "GPU_TEMP": 31},
        {"CLOCKS_EVENT_REASONS": 0x21, "GPU_UTIL": None},
        {"GPU_TEMP": 85},
        {"GPU_TEMP": 85, "GPU_UTIL": 0, "SM_CLOCK": 210},
        {"SM_CLOCK": 900},
        *({"GPU_TEMP": blank} for blank in (BLANK, 2.0**47, 2**63 - 14, "9.223372036854776e+18", "NaN", "+Inf", "N/A")),
        {"CLOCKS_EVENT_REASONS": 2**63 - 14, "XID_ERRORS": 2**63 - 14, "ROW_REMAP_FAILURE": BLANK},
        {"CLOCKS_EVENT_REASONS": -1},
        {"ECC_DBE_VOL_TOTAL": 7, "ROW_REMAP_FAILURE": 0, "ROW_REMAP_PENDING": 0},
        *({"XID_ERRORS": code} for code in (8, 13, 31, 43, 45, 63, 94, 145, 154, 999)),
    ],
)
def test_what_only_looks_bad(watch, readings):
    assert watch.see(*[scrape(**readings)] * 4) == "hhhh"


def test_a_fault_cites_its_line_and_stays_the_same(watch):
    watch.see(HOT, HOT, HOT)
    [fault] = watch.last.faults
    assert (fault.summary, fault.since, fault.simulated) == ("GPU 1 is too hot at 94 C", START + STEP, False)
    assert HOT.splitlines()[fault.evidence[0].line - 1] == fault.evidence[0].text == series("GPU_TEMP", 1, 94).strip()
    watch.see(scrape(GPU_TEMP=97))
    assert (watch.last.faults, watch.last.gpus[1].temperature_c, watch.last.gpus[1].utilisation) == ([fault], 97, 0.99)


@pytest.mark.parametrize("between", [COOL, FAILED, scrape(GPU_TEMP=BLANK), scrape(GPU_TEMP=None)])
def test_the_three_scrapes_must_be_in_a_row(watch, between):
    assert "d" not in watch.see(HOT, HOT, between, HOT, HOT)
    assert watch.see(HOT) == "d"


def test_heat_that_moves_between_gpus_does_not_last(watch):
    other = COOL.replace(series("GPU_TEMP", 2, 60), series("GPU_TEMP", 2, 94))
    assert watch.see(HOT, HOT, other, other, HOT) == "hhhhh"


@pytest.mark.parametrize("silence", [FAILED, scrape(GPU_TEMP=BLANK), scrape(GPU_TEMP=None)])
def test_silence_clears_nothing(watch, silence):
    watch.see(HOT, HOT, HOT)
    faults = watch.last.faults
    assert watch.see(*[silence] * 5, HOT) == "uuuuud"
    assert watch.last.faults == faults


def test_a_temperature_does_not_clear_what_the_mask_showed(watch):
    assert watch.see(*[scrape(CLOCKS_EVENT_REASONS=0x40)] * 3, scrape(CLOCKS_EVENT_REASONS=None)) == "hhdu"


def test_a_node_is_not_healthy_between_two_lasting_faults(watch):
    assert watch.see(*[scrape(CLOCKS_EVENT_REASONS=0x8)] * 3, HOT, HOT, HOT) == "hhduud"


@pytest.mark.parametrize(("code", "needs"), [(79, "reset"), (48, "reset"), (74, "reset"), (54, "repair")])
def test_a_new_hardware_xid_is_a_fault_while_the_gauge_shows_it(watch, code, needs):
    assert watch.see(scrape(XID_ERRORS=code), scrape(XID_ERRORS=code)) == "dd"
    assert (watch.faults, watch.last.faults[0].xid) == ([("gpu_error", 1, needs)], code)
    assert watch.see(scrape(XID_ERRORS=BLANK), COOL) == "uh"


def test_a_stale_xid_is_never_a_fault_but_the_next_one_is():
    watch, stale = Watch(), scrape(XID_ERRORS=79)
    assert watch.see(stale, stale, FAILED, stale, scrape(XID_ERRORS=BLANK), stale) == "hhuhhh"
    assert watch.last.gpus[1].last_xid == 79
    assert watch.see(scrape(XID_ERRORS=48), scrape(XID_ERRORS=119)) == "dd"
    assert [fault.xid for fault in watch.last.faults] == [119]


def test_an_xid_with_no_recent_reading_before_it_is_stale(watch):
    assert Watch().see(scrape(XID_ERRORS=None), scrape(XID_ERRORS=79)) == "hh"
    assert Watch(watch.last, after=timedelta(hours=1)).see(scrape(XID_ERRORS=79)) == "h"
    assert Watch(watch.last).see(FAILED, scrape(XID_ERRORS=79)) == "ud"
    assert watch.see(FAILED, scrape(XID_ERRORS=79), after=timedelta(hours=1)) == "uh"


def test_the_first_xid_of_an_exporter_that_had_no_series_for_it_is_a_fault():
    none, lost = [scrape(XID_ERRORS=None)] * 3, scrape(XID_ERRORS=79)
    assert Watch().see(*none, lost) == "hhhd"
    assert Watch().see(*none, FAILED, lost) == "hhhuh"
    assert Watch().see(*none, scrape(XID_ERRORS=79, ROW_REMAP_PENDING=0)) == "hhhh"
    assert Watch().see(lost, *none, lost) == "hhhhh"


def test_an_xid_whose_series_a_reboot_took_away_ends(watch):
    watch.see(scrape(XID_ERRORS=79))
    assert watch.see(*[scrape(XID_ERRORS=None)] * 3, after=timedelta(minutes=6)) == "uuh"


def test_double_bit_errors_count_when_they_rise(watch):
    assert watch.see(*(scrape(ECC_DBE_VOL_TOTAL=count) for count in (5, 5, 2, 0, 1, 1))) == "hhhhdd"
    assert watch.faults == [("gpu_error", 1, "reset")]
    assert watch.see(scrape(ECC_DBE_VOL_TOTAL=0)) == "h"


@pytest.mark.parametrize(("name", "needs"), [("ROW_REMAP_FAILURE", "repair"), ("ROW_REMAP_PENDING", "reset")])
def test_a_remap_flag_is_the_present_state(name, needs):
    watch = Watch()
    assert (watch.see(scrape(**{name: 1})), watch.faults) == ("d", [("gpu_error", 1, needs)])
    assert watch.see(scrape(**{name: 0})) == "h"


def test_a_gpu_that_vanishes_is_lost_until_it_returns_or_is_forgotten(watch):
    gone = scrape([0, 1, 3])
    assert watch.see(gone, gone, COOL, gone, gone, gone) == "hhhhhd"
    assert (watch.faults, watch.last.faults[0].cause) == ([("gpu_error", 2, "reset")], "gpu_lost")
    assert Watch(watch.last).see(gone, COOL) == "dh"
    assert watch.see(gone, gone, after=timedelta(hours=13)) == "dh"


def test_a_lost_gpu_is_told_from_the_one_that_took_its_index(watch):
    renumbered = scrape([0, 1, 3]).replace('gpu="3"', 'gpu="2"')
    assert watch.see(*[renumbered] * 3) == "hhd"
    again = Watch(watch.last)
    assert (again.see(renumbered), again.last.faults) == ("d", watch.last.faults)
    assert "(GPU-2)" in again.last.faults[0].summary


def test_a_replaced_card_is_not_lost_and_inherits_nothing(watch):
    assert watch.see(*[scrape(XID_ERRORS=79).replace("GPU-1", "GPU-new")] * 4) == "hhhh"
    assert len(watch.last.gpus) == 4


def test_an_answer_cut_at_any_byte_raises_and_clears_nothing():
    for cut in range(0, len(COOL), 7):
        assert "d" not in Watch().see(COOL, *[COOL[:cut]] * 3), cut
    for lines in range(6):
        assert Watch().see(HOT, HOT, HOT, "".join(COOL.splitlines(keepends=True)[:lines]))[-1] == "u"


@pytest.mark.parametrize("label", ["pod", "GPU_I_ID"])
def test_a_gpu_that_is_listed_three_times_is_one_gpu_in_one_scrape(label):
    body = "".join(series("GPU_TEMP", 0, 94, f',{label}="{number}"') for number in range(3))
    watch = Watch()
    assert (watch.see(body, body, body), watch.faults, len(watch.last.gpus)) == ("uud", [("heat", 0, "time")], 1)


def test_mig_instances_may_go_away():
    watch = Watch()
    assert watch.see(COOL.replace("Hostname", 'GPU_I_ID="3",Hostname'), *[scrape([0, 1])] * 4) == "hhhhh"


def test_a_restart_does_not_make_a_hot_node_healthy(watch):
    watch.see(HOT, HOT, HOT)
    assert Watch().see(HOT, HOT, HOT) == "uud"
    again = Watch(watch.last)
    assert (again.see(HOT), again.last.faults) == ("d", watch.last.faults)
    assert Watch(watch.last).see(COOL) == "h"
    assert Watch(watch.last, after=timedelta(hours=1)).see(HOT, HOT, HOT) == "uud"


@pytest.mark.parametrize("readings", [{"XID_ERRORS": 79}, {"ECC_DBE_VOL_TOTAL": 1}])
def test_a_restart_keeps_an_error_that_the_exporter_still_shows(watch, readings):
    watch.see(scrape(ECC_DBE_VOL_TOTAL=0), scrape(**readings))
    again = Watch(watch.last)
    assert (again.see(scrape(**readings)), again.last.faults) == ("d", watch.last.faults)


@pytest.mark.parametrize("simulated", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_simulated_fault_is_found_and_labelled(fault, simulated):
    gpus, watch = SimulatedGpus("n1", simulated=simulated), Watch()
    watch.see(gpus.scrape().decode())
    gpus.set(5, fault)
    watch.see(*(gpus.scrape().decode() for _ in range(3)))
    found = [(one.gpu, one.simulated) for one in watch.last.faults]
    assert (found, watch.last.simulated) == ([] if fault == "xid13" else [(5, simulated)], simulated)
    gpus.set(5, None)
    assert watch.see(gpus.scrape().decode()) == ("d" if fault in ("xid79", "xid48") else "h")


def test_a_simulated_exporters_readings_are_no_past_for_a_real_one():
    watch = Watch()
    assert watch.see("# rankscope simulator: no job ran\n" + COOL, scrape(XID_ERRORS=79)) == "hh"


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("\n", "empty"),
        ("<!DOCTYPE html>\n<p>Sign in</p>\n", "web page"),
        ('node_load1 3\nnode_hwmon_temp_celsius{chip="a"} 99\n', "no DCGM series"),
        ('DCGM_FI_DEV_GPU_TEMP{nvswitch="0"} 99\n', "no DCGM series"),
        (HOT[:-1], "middle of a line"),
        (series("GPU_TEMP", 0, BLANK), "blank"),
        (HOT + COOL.replace("n1", "n2"), "several hosts"),
        (scrape(range(100)), "more GPUs"),
        (COOL + "\n" * 100_000, "100,000 lines"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_answer_says_what_is_wrong_with_it(watch, body, why):
    assert watch.see(body) == "u"
    assert why in watch.last.error
    assert len(watch.last.gpus) == 4


def test_the_history_is_bounded_and_keeps_the_ends_of_the_span():
    recent, parsed, count = RecentScrapes("n1"), ScrapeParser().parse(COOL.encode()), 2 * KEPT_SCRAPES
    for number in range(count):
        recent.add(parsed, START + number * STEP)

    def stamps(text):
        return sorted({int(line.split()[-1]) for line in text.splitlines()})

    end = START + count * STEP
    everything, thinned = recent.text(START, end, 10**9), recent.text(START, end, 20_000)
    assert len(stamps(everything)) == KEPT_SCRAPES
    assert 15_000 < len(thinned) <= 20_000
    assert (stamps(thinned)[0], stamps(thinned)[-1]) == (stamps(everything)[0], (end - STEP).timestamp() * 1000)
    assert len(stamps(recent.text(end - 3 * STEP, end - 2 * STEP, 10**9))) == 2
