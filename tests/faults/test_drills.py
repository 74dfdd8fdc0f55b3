"""The three drills of `benchmarks.drill`, small. The checks are then shown each violation, in what a real drill saw."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from functools import partial

import pytest

from benchmarks.drill import sites
from benchmarks.drill.checks import Kill, violations
from benchmarks.drill.drilling import Drill, blows_for
from benchmarks.drill.jobs import write_jobs

SEED = 7
# Several kinds die together, since every wave waits for its victims to start again.
DRILLS = {
    "embedded": (sites.embedded, [["server"], ["server"]]),
    "replicas": (sites.replicas, [["ingest", "diagnose", "NATS"], ["advisor", "api", "Postgres"]]),
    "cluster": (partial(sites.cluster, roles=()), [["NATS leader of the events"]]),
}


@pytest.fixture(scope="module")
def drills(tmp_path_factory):
    """Side by side, for they mostly wait: for an election, and for the loans of the dead to run out."""
    jobs = write_jobs(12, SEED, tmp_path_factory.mktemp("jobs"))

    def drill(folder, site_in, blows):
        with site_in(folder) as site:
            return Drill(site, jobs, SEED).run(blows)

    with ThreadPoolExecutor() as threads:
        return {name: threads.submit(drill, tmp_path_factory.mktemp(name), *plan) for name, plan in DRILLS.items()}


@pytest.mark.parametrize("name", DRILLS)
def test_every_accepted_run_ends_with_one_right_diagnosis(drills, name):
    seen = drills[name].result()
    assert violations(seen) == []
    assert [run["status"] for run in seen.runs.values()] == ["done"] * 12
    assert any(event["data"]["blobs"] for event in seen.stored), "no part was large enough for a blob"


def example_run(seen):
    return seen.runs[seen.answers["drill-0"][0]]


def its_diagnosis(events, seen):
    wanted = ("diagnosis.completed", example_run(seen)["id"])
    return next(event for event in events if (event["type"], event["subject"]) == wanted)


def add_to_the_log(seen, **changes):
    seen.stored.append(its_diagnosis(seen.stored, seen) | {"id": "another"} | changes)
    seen.received.append(seen.stored[-1])


DAMAGE = {
    "is gone": lambda seen: seen.runs.update({example_run(seen)["id"]: None}),
    "is pending": lambda seen: example_run(seen).update(status="pending"),
    "at revision 2": lambda seen: example_run(seen).update(revision=2),
    "is named drill-1": lambda seen: example_run(seen).update(name="drill-1"),
    "should be gpu_lost": lambda seen: example_run(seen)["verdict"].update(cause="healthy"),
    "at (6, 'node07', 2)": lambda seen: example_run(seen)["verdict"]["culprits"][0].update(gpu=3),
    "accepted as 2 runs": lambda seen: seen.answers["drill-0"].append("another"),
    "2 ids of diagnosis.completed": add_to_the_log,
    "differ": lambda seen: seen.received.append(its_diagnosis(seen.received, seen) | {"data": {}}),
    "never got": lambda seen: seen.received.remove(its_diagnosis(seen.received, seen)),
    "no longer holds": lambda seen: seen.stored.remove(its_diagnosis(seen.stored, seen)),
    "gave up": lambda seen: add_to_the_log(seen, type="run.failed", data={"reason": "gave up"}),
    "nobody was told": lambda seen: add_to_the_log(seen, subject="stranger"),
    "gave 404": lambda seen: replace(seen, surprises=["GET /api/runs/a gave 404"]),
    "left in outboxes": lambda seen: replace(seen, waiting_in_outboxes=1),
    "a queue is left": lambda seen: replace(seen, is_drained=False),
    "never killed while": lambda seen: replace(seen, kills=[Kill("server", in_flight=0)]),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_the_checks_can_fail(drills, words):
    seen = deepcopy(drills["embedded"].result())
    assert any(words in violation.text for violation in violations(DAMAGE[words](seen) or seen))


def test_a_repeat_of_an_event_is_no_violation(drills):
    seen = drills["embedded"].result()
    assert violations(replace(seen, stored=seen.stored * 2, received=seen.received * 2)) == []


@pytest.mark.parametrize("runs", [10, 500])
def test_a_seed_fixes_the_blows_and_spares_no_kind(runs):
    kinds = ["api", "ingest", "Postgres", "NATS leader of the events", "NATS leader of the blobs"]
    blows = blows_for(kinds, runs, seed=1)
    assert blows == blows_for(kinds, runs, seed=1) != blows_for(kinds, runs, seed=2)
    assert {blow[0] for blow in blows} == set(kinds)
    assert max(sum("NATS" in kind for kind in blow) for blow in blows) == 1
