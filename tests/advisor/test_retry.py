import pytest

from rankscope_advisor.retry import retry
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Culprit
from tests.advisor.advising import HOSTS, WHOLE, diagnosis


def on(*hosts):
    return [Culprit(host=host) for host in hosts]


@pytest.mark.parametrize(
    ("found", "action", "hosts"),
    [
        (diagnosis("healthy"), "none", []),
        (diagnosis("gpu_lost", WHOLE, *on("gpu1"), xid=79), "exclude_and_retry", ["gpu5", "gpu1"]),
        (diagnosis("gpu_lost", WHOLE, hosts=["gpu5"]), "exclude_and_retry", ["gpu5"]),
        (diagnosis("gpu_lost", *on("gpu1.example.org"), scheduler="slurm"), "exclude_and_retry", ["gpu1"]),
        (diagnosis("gpu_lost", WHOLE, confidence="low"), "retry", []),
        (diagnosis("gpu_lost", *on(*HOSTS[:4])), "fix_first", []),
        (diagnosis("gpu_lost", Culprit(host="train-1", pod="train-1")), "fix_first", []),
        (diagnosis("gpu_memory_error", WHOLE, xid=94), "retry", []),
        (diagnosis("gpu_throttled", WHOLE, slow=True), "exclude_and_retry", ["gpu5"]),
        (diagnosis("worker_failure", *on("gpu1")), "exclude_and_retry", ["gpu1"]),
        (diagnosis("worker_failure", WHOLE), "retry", []),
        (diagnosis("application_error", WHOLE), "fix_first", []),
        (diagnosis("kernel_fault", WHOLE, xid=31), "fix_first", []),
        (diagnosis("preempted"), "retry", []),
        (diagnosis("preempted", confidence="medium"), "none", []),
        (diagnosis("time_limit", last_checkpoint="iter_900"), "retry", []),
        (diagnosis("time_limit"), "fix_first", []),
        (diagnosis("straggler", WHOLE, slow=True), "none", []),
        (diagnosis("inconclusive", confidence="low"), "none", []),
    ],
)
def test_decision(found, action, hosts):
    decided = retry(found)
    assert (decided.action, decided.exclude_hosts) == (action, hosts)


@pytest.mark.parametrize("cause", Cause)
def test_weak_evidence_excludes_nothing_and_says_why(cause):
    decided = retry(diagnosis(cause, *on("gpu1"), confidence="low"))
    assert decided.action != "exclude_and_retry"
    assert not decided.exclude_hosts
    assert decided.reason.endswith(".")
