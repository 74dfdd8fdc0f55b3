"""A client that is told to come back sends the same request again, and not for ever."""

import httpx
import pytest

from rankscope.client import patience
from rankscope.client.errors import ServerError, Unavailable, refusal
from rankscope.client.uploads import file_parts
from rankscope_bundle.sources import find_sources


class Clock:
    now_s = 0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(patience, "time", clock := Clock())
    return clock


def answer(status, retry_after="5"):
    return refusal("server", httpx.Response(status, headers={"Retry-After": retry_after}))


def failing_with(*errors):
    remaining = iter(errors)

    def request():
        if error := next(remaining, None):
            raise error
        return "taken"

    return request


def test_it_waits_as_told_and_through_a_restart_and_says_so_once(clock):
    request, warnings = failing_with(answer(429), answer(503), Unavailable("cannot reach")), []
    assert patience.until_taken(request, warnings.append) == "taken"
    assert 15 <= clock.now_s <= 22.5 and len(warnings) == 1


def test_it_gives_up_in_the_end(clock):
    with pytest.raises(ServerError, match="429"):
        patience.until_taken(failing_with(*[answer(429)] * 1000), print)
    assert abs(clock.now_s - patience.PATIENCE_S) <= 5


@pytest.mark.parametrize("error", [Unavailable("cannot reach"), answer(507), answer(422), answer(429, "3600")])
def test_it_does_not_wait_in_vain(clock, error):
    with pytest.raises(ServerError):
        patience.until_taken(failing_with(error), print)
    assert clock.now_s == 0


def test_a_log_that_has_grown_is_sent_again_as_it_was(tmp_path):
    (log := tmp_path / "job.log").write_text("first\n")
    files = file_parts(find_sources([log]), print)

    def sent():
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        return httpx.Request("POST", "http://127.0.0.1", files=files, headers=headers).read()

    first = sent()
    log.write_text("first\nsecond\n")
    assert b"first\n" in first and sent() == first
