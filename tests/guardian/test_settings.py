import pytest

from rankscope.server.settings import CannotServe, Settings
from rankscope_guardian.policy import Policy, Scheduler


def test_a_span_that_is_no_number_is_refused():
    with pytest.raises(CannotServe, match="--recent"):  # or no evidence would ever be too old
        Settings(guard=Scheduler.SLURM, policy=Policy(recent_s=float("nan")))
