"""Guessing at the token."""

import asyncio
import time

import httpx
import pytest

from rankscope_api import guesses as module
from rankscope_api.app import api_app
from rankscope_api.auth import Access
from rankscope_api.guesses import FREE_GUESSES, MOST_ADDRESSES, PAUSE_S, WINDOW_S, Guesses
from rankscope_api.sessions import COOKIE
from tests.access.callers import TOKEN, bearer, session

WAYS = {
    "header": lambda client, number: client.get("/api/causes", headers=bearer(number)),
    "form": lambda client, number: client.post("/sign-in", data={"token": number}),
    "cookie": lambda client, number: client.get(
        "/sign-in", headers={"Cookie": f"{COOKIE}={int(time.time()) + 3600}.{number:064x}"}
    ),
}


@pytest.mark.anyio
@pytest.mark.parametrize("guess", WAYS.values(), ids=WAYS)
async def test_a_guesser_waits_whether_right_or_wrong_and_nobody_is_locked_out(guess, monkeypatch, caplog):
    async def pause(seconds):
        pauses.append(seconds)
        await asyncio.sleep(0)

    def client_at(address):
        return httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(address, 1)), base_url="http://localhost")

    pauses, app = [], api_app(None, [], Access(TOKEN))
    monkeypatch.setattr(module, "sleep", pause)
    monkeypatch.setattr(module, "WINDOW_S", 1e9)
    async with client_at("192.0.2.1") as shared, client_at("192.0.2.2") as elsewhere:
        await asyncio.gather(*(guess(shared, number) for number in range(FREE_GUESSES + 5)))
        assert pauses == [PAUSE_S] * 5
        assert (await elsewhere.get("/api/causes", headers=bearer(TOKEN))).is_success
        assert len(pauses) == 5
        for credentials in (bearer(TOKEN), session(TOKEN)):
            assert (await shared.get("/api/causes", headers=credentials)).is_success
        assert (await shared.post("/sign-in", data={"token": TOKEN})).cookies[COOKIE]
        shared.cookies.clear()
        await guess(shared, 99)
        assert len(pauses) == 9
    assert caplog.text.count("from 192.0.2.1: slowing it down") == 1


def test_one_stale_token_is_no_guessing_and_guesses_are_forgotten():
    now = 0
    guesses = Guesses(lambda: now)
    for number in range(FREE_GUESSES):
        guesses.note_wrong("script", b"old")
        guesses.note_wrong("guesser", str(number))
    assert (guesses.is_slowed("script"), guesses.is_slowed("guesser")) == (False, True)
    now = WINDOW_S
    assert not guesses.is_slowed("guesser")


def test_a_new_address_for_each_guess_helps_only_so_far():
    now = 0
    guesses = Guesses(lambda: now)
    for number in range(MOST_ADDRESSES + FREE_GUESSES):
        assert not guesses.is_slowed(f"address {number}")
        guesses.note_wrong(f"address {number}", str(number))
    assert guesses.is_slowed("yet another")
    now = WINDOW_S
    assert not guesses.is_slowed("yet another")
