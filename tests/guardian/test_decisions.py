"""The pure core, on a clock of the test's own."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from rankscope_guardian.breaker import Tally
from rankscope_guardian.case import Case
from rankscope_guardian.decision import Setting, decide
from rankscope_guardian.fleet import Machine
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_guardian.reasons import note_observation, note_verdict, recalled
from rankscope_schemas.events import NodeObserved
from rankscope_schemas.nodes import Fault
from rankscope_schemas.probe import StragglerAnnotation

START = datetime(2026, 5, 12, tzinfo=UTC)


class Scene:
    """One node, whose scheduler does as it is told."""

    def __init__(self):
        self.now, self.case, self.machine = START, Case(node="n"), Machine("n", boot_id="first")
        self.policy, self.tally = Policy(enforce=True, release_after_s=100), Tally(10)
        self.history, self.notices, self.remarks = [], [], []
        self.settle()

    @property
    def events(self):
        return [f"{event.TYPE[5:]}{' by person' * (getattr(event, 'by', '') == 'person')}" for _, event in self.history]

    def decide(self):
        decision = decide(self.case, self.machine, Setting(Scheduler.KUBERNETES, self.policy, self.tally, self.now))
        self.case = Case.model_validate_json(decision.case.model_dump_json())
        self.history += [(self.now, event) for event in decision.events]
        self.notices += [notice.title for notice in decision.notices]
        self.remarks += decision.remarks
        return decision.order

    def carry_out(self, order):
        cordoned = self.machine.cordoned if order.action == "unmark" else order.action == "cordon"
        self.machine = replace(self.machine, cordoned=cordoned, mark=order.hold_id or None)

    def settle(self):
        """Whether the node ends up cordoned."""
        for _ in range(3):
            if order := self.decide():
                self.carry_out(order)
        assert self.decide() is None
        return self.machine.cordoned

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.settle()

    def change(self, **changes):
        self.machine = replace(self.machine, **changes)
        return self.wait(1)

    def fault(self, kind="heat", needs="time", ago_s=0, **more):
        return Fault(kind=kind, needs=needs, summary="It is bad", since=self.now - timedelta(seconds=ago_s), **more)

    def xid(self, **more):
        return self.fault("gpu_error", "reset", xid=79, **more)

    def note(self, *faults, state=None, valid_s=10_000, ago_s=0):
        self.now += timedelta(seconds=1)
        at, state = self.now - timedelta(seconds=ago_s), state or ("degraded" if faults else "healthy")
        until = at + timedelta(seconds=valid_s)
        observed = NodeObserved(node="n", observed_at=at, valid_until=until, state=state, faults=list(faults))
        note_observation(self.case, observed, self.now)

    def observe(self, *faults, **how):
        self.note(*faults, **how)
        return self.settle()

    def blame(self, run="r", needs="reset", ago_s=0):
        self.now += timedelta(seconds=1)
        note_verdict(self.case, run, self.fault("verdict", needs, ago_s, run_id=run), "")
        return self.settle()

    def withdraw(self, run="r"):
        note_verdict(self.case, run, None, "It was corrected.")
        return self.settle()

    def probe(self, ago_s=0):
        at = self.now - timedelta(seconds=ago_s)
        found = StragglerAnnotation(measured_at=at, simulated=False, summary="slow", time_s=1, reference_s=0.1)
        return self.change(straggler=found)


@pytest.fixture
def scene():
    made = Scene()
    made.wait(10_000)
    return made


def test_release_waits_for_every_device_and_starts_again_at_a_relapse(scene):
    first, second = scene.fault(gpu=0), scene.fault(gpu=1)
    assert scene.observe(first, second)
    scene.observe(second)
    assert scene.wait(500)
    scene.observe()
    scene.wait(90)
    scene.observe(first)
    scene.observe()
    assert [scene.wait(99), scene.wait(1), scene.events] == [True, False, ["held", "released"]]


@pytest.mark.parametrize("how", [{"state": "unknown"}, {"ago_s": 50, "valid_s": 40}, {"ago_s": -900}])
def test_what_is_unknown_expired_or_from_the_future_neither_raises_nor_clears(scene, how):
    assert not scene.observe(scene.fault(), **how)
    assert scene.observe(scene.fault())
    scene.wait(100)
    scene.observe(**how)
    assert scene.wait(500)


@pytest.mark.parametrize("is_silent", [False, True])
def test_time_in_which_nothing_is_known_is_not_clear_time(scene, is_silent):
    scene.observe(scene.fault())
    scene.observe(valid_s=60)
    scene.wait(59)
    if not is_silent:
        scene.observe(state="unknown")
    assert scene.wait(1000)
    scene.observe()
    assert [scene.wait(39), scene.wait(1)] == [True, False]


def test_an_overtaken_observation_raises_only_what_needs_a_reset(scene):
    scene.observe()
    assert not scene.observe(scene.fault(), ago_s=5)
    assert scene.observe(scene.xid(ago_s=5), ago_s=5)


def test_a_relapse_that_arrives_late_still_restarts_the_clock(scene):
    scene.observe(scene.fault())
    scene.observe()
    scene.wait(90)
    scene.observe()
    scene.observe(scene.fault(), ago_s=5)
    assert [scene.wait(99), scene.wait(1)] == [True, False]


@pytest.mark.parametrize(("needs", "stays"), [("reset", False), ("repair", True)])
@pytest.mark.parametrize("by_time", [False, True])
def test_a_reboot_ends_what_needs_a_reset_and_time_does_not(scene, needs, stays, by_time):
    scene.observe(scene.fault("gpu_error", needs))
    scene.observe()
    assert scene.wait(5000)
    assert scene.change(**({"booted_at": scene.now} if by_time else {"boot_id": "second"}))
    assert scene.wait(100) is stays


@pytest.mark.parametrize("xid", [None, 79])
def test_a_fault_that_shows_after_the_reboot_keeps_the_hold(scene, xid):
    fault = scene.fault("gpu_error", "reset", xid=xid)
    scene.observe(fault)
    scene.change(boot_id="second")
    assert scene.wait(500)  # nothing has been scraped since
    scene.observe(fault)  # a reboot empties the gauge, so this is the same code again
    assert scene.wait(500)
    scene.observe()
    assert not scene.wait(100)


def test_a_fault_that_a_reboot_did_not_mend_is_not_cleared_by_time(scene):
    gone = scene.fault("gpu_error", "reset")
    scene.observe(gone)
    scene.change(boot_id="second")
    scene.wait(5000)
    scene.observe(gone)
    scene.observe()  # the collector has forgotten the GPU
    assert scene.wait(500)
    scene.change(boot_id="third")
    assert not scene.wait(100)


def test_a_reboot_before_the_fault_does_not_count_though_it_is_seen_after(scene):
    scene.note(scene.xid())
    assert scene.change(boot_id="second", up_since=scene.now - timedelta(seconds=60))
    scene.observe()
    assert scene.wait(500)


def test_an_xid_of_long_ago_raises_nothing_though_the_gauge_shows_it(scene):
    assert not scene.observe(scene.xid(ago_s=3700))
    assert scene.observe(scene.xid(ago_s=3500))


def test_a_verdict_must_be_recent(scene):
    assert [scene.blame("a", ago_s=3700), scene.blame("b", ago_s=3500)] == [False, True]
    [remark] = scene.remarks
    assert (remark.startswith("Run a starts no hold"), "--recent" in remark) == (True, True)
    assert scene.wait(10_000)
    assert scene.blame("b", "repair", ago_s=13_500)  # a revision
    assert not scene.withdraw("b")


@pytest.mark.parametrize("since", ["boot_id", "booted_at", "up_since", "uncordon"])
def test_a_verdict_from_before_the_nodes_return_raises_nothing(scene, since):
    if since == "uncordon":
        scene.change(cordoned=True)
        scene.change(cordoned=False)
    else:
        scene.change(**{since: "second" if since == "boot_id" else scene.now})
    scene.wait(60)
    assert [scene.blame("a", ago_s=90), scene.blame("b", ago_s=30)] == [False, True]


def test_a_correction_takes_back_only_its_own_run(scene):
    scene.blame("a")
    scene.blame("b")
    assert [scene.withdraw("a"), scene.withdraw("b"), scene.events] == [True, False, ["held", "released"]]


def test_the_account_names_what_holds_the_node_now_and_what_the_release_waits_for(scene):
    scene.blame()
    scene.observe(scene.fault())
    assert scene.case.account.startswith("Run r: It is bad. It is bad. It needs a reset")
    scene.withdraw()
    assert scene.case.account.startswith("It is bad. The hold ends once that has been clear for")
    scene.observe(state="unknown")
    assert "while no scrape shows" in scene.case.account
    scene.observe()
    account = scene.case.account
    assert f"clear since {scene.now:%H:%M:%S} UTC" in account
    assert (scene.wait(50), scene.case.account) == (True, account)
    assert (scene.wait(50), scene.case.account) == (False, None)


def test_a_release_after_heat_does_not_excuse_a_gpu_that_was_lost_meanwhile(scene):
    scene.observe(scene.fault())
    scene.observe()
    assert [scene.wait(100), scene.blame("a", ago_s=50)] == [False, True]
    assert [scene.withdraw("a"), scene.blame("the same logs", ago_s=51)] == [False, False]


def test_a_throttled_run_holds_until_it_has_been_quiet(scene):
    scene.blame(needs="time")
    scene.wait(90)
    scene.blame(needs="time")
    assert [scene.wait(99), scene.wait(1), scene.blame(needs="time", ago_s=102)] == [True, False, False]


def test_an_uncordon_stands_against_the_same_fault_from_any_source(scene):
    xid = scene.xid()
    scene.observe(scene.fault(), xid)
    scene.blame()
    scene.probe()
    assert not scene.change(cordoned=False)
    assert (scene.events, scene.machine.mark) == (["held", "released by person"], None)
    for _ in range(2):
        scene.wait(60)
        assert [scene.observe(scene.fault(), xid), scene.blame(), scene.probe()] == [False] * 3
        scene.case = recalled("n", scene.history)  # and the same with a new database


@pytest.mark.parametrize("again", ["after it was clear", "a new xid", "another run"])
def test_a_new_fault_holds_again_after_an_uncordon(scene, again):
    scene.observe(scene.fault(), scene.xid())
    scene.blame()
    scene.change(cordoned=False)
    scene.wait(60)
    if again == "after it was clear":
        scene.observe()
        assert scene.observe(scene.fault())
    else:
        assert scene.observe(scene.xid()) if again == "a new xid" else scene.blame("other")


@pytest.mark.parametrize("change", [{"taken_over": True}, {"mark": None}, {"opted_out": True}])
def test_a_hold_that_a_person_takes_over_is_not_lifted(scene, change):
    scene.observe(scene.fault())
    scene.observe()
    scene.wait(99)
    scene.change(**change)  # just as the release is due
    assert (scene.wait(500), scene.events, scene.machine.mark) == (True, ["held", "released by person"], None)


def test_a_mark_of_no_known_hold_is_told_of_once_and_left(scene):
    assert scene.change(cordoned=True, mark="another")
    assert (scene.wait(500), scene.notices, scene.machine.mark) == (True, ["UnknownHold"], "another")


def test_a_node_that_is_down_is_neither_drained_nor_resumed(scene):
    scene.change(down=True)
    assert [scene.observe(scene.fault()), scene.change(down=False), scene.change(down=True)] == [False, True, True]
    scene.observe()
    assert [scene.wait(500), scene.change(down=False)] == [True, False]


def test_an_annotation_that_grows_old_or_unreadable_does_not_clear(scene):
    assert [scene.probe(ago_s=3700), scene.probe(ago_s=-900), scene.probe()] == [False, False, True]
    assert scene.wait(5000)
    scene.change(straggler="unreadable")
    assert scene.wait(500)
    scene.change(straggler=None)
    assert not scene.wait(100)


def test_a_crash_after_the_patch_is_healed_though_the_fault_is_over(scene):
    scene.note(scene.fault())
    order = scene.decide()
    assert (scene.events, scene.case.is_taking) == ([], True)
    scene.carry_out(order)
    assert scene.observe()
    scene.now += timedelta(seconds=100)
    scene.carry_out(scene.decide())
    assert (scene.events, scene.wait(5), scene.events) == (["held"], False, ["held", "released"])


def test_an_order_that_arrives_after_it_was_given_up_is_still_our_own(scene):
    scene.note(scene.fault())
    order = scene.decide()
    assert (scene.observe(), scene.case.is_taking) == (False, False)
    scene.carry_out(order)
    assert (scene.wait(1), scene.wait(100), scene.events) == (False, False, ["held", "released"])


def test_an_uncordon_between_the_patch_and_its_record_stands(scene):
    scene.note(scene.fault())
    scene.carry_out(scene.decide())
    assert (scene.change(cordoned=False), scene.events) == (False, ["held", "released by person"])


def test_a_node_that_leaves_the_cluster_frees_its_place(scene):
    scene.observe(scene.xid())
    scene.machine = None
    scene.decide()
    assert (scene.events, scene.case.is_open) == (["held", "released by person"], False)


def test_a_dry_run_gives_no_order_and_only_a_valid_hold_becomes_real(scene):
    scene.policy = replace(scene.policy, enforce=False)
    assert [scene.observe(scene.fault()), scene.observe(), scene.wait(100), scene.blame()] == [False] * 4
    assert scene.notices == ["WouldHold", "WouldRelease", "WouldHold"]
    scene.policy = replace(scene.policy, enforce=True)
    assert (scene.wait(3700), scene.case.hold) == (False, None)
    assert all(event.dry_run for _, event in scene.history)


def test_without_enforce_a_real_hold_stays_and_says_once_that_it_is_due(scene):
    scene.observe(scene.fault())
    scene.policy = replace(scene.policy, enforce=False)
    scene.observe()
    assert (scene.wait(500), scene.wait(500), scene.notices) == (True, True, ["NodeHeld", "ReleaseDue"])


def test_a_refused_node_is_held_when_there_is_room_if_it_is_still_bad(scene):
    scene.tally = Tally(10, held=frozenset("x"))
    assert [scene.observe(scene.fault()), scene.observe(scene.fault()), scene.notices] == [
        False,
        False,
        ["BreakerOpen"],
    ]
    scene.observe(scene.fault(), valid_s=30)
    scene.wait(60)
    scene.tally = Tally(10)
    assert [scene.wait(1), scene.observe(scene.fault())] == [False, True]
