import pytest

from rankscope_guardian.breaker import Tally, refusal
from rankscope_guardian.policy import Policy


@pytest.mark.parametrize(
    ("tally", "caps", "flag"),
    [
        (Tally(3), {}, None),
        (Tally(19, frozenset("a")), {}, "--max-held is 1"),
        (Tally(20, frozenset("a"), frozenset("a")), {}, None),
        (Tally(20, taken=frozenset("ab")), {}, "--max-per-window is 2"),
        (Tally(3, taken=frozenset("n")), {}, None),
        (Tally(500), {"max_held": 0}, "--max-held is 0"),
    ],
)
def test_the_breaker(tally, caps, flag):
    why = refusal("n", tally, Policy(**caps))
    assert (why and why.partition(", and ")[2]) == flag
