"""The cookie, and where signing in leads."""

import hashlib
import hmac
import time

from rankscope_api.sessions import COOKIE, LIFETIME_S, Token, unexpired_sessions
from tests.access.callers import OWN_PAGE, READ_TOKEN, TOKEN
from tests.server.calls import problem


def test_a_session_expires_and_holds_only_for_its_token(stranger):
    now, token = time.time(), Token(TOKEN)
    good = token.new_session(now)
    with stranger.following(Cookie=f"{COOKIE}=1.x; {COOKIE}={Token('other').new_session(now)}; {COOKIE}={good}"):
        pass
    for bad in (token.new_session(now - LIFETIME_S - 1), Token("other").new_session(now), f"9{good}", "s3cret"):
        assert problem(stranger.get("/api/runs", headers={"Cookie": f"{COOKIE}={bad}"}), 401)


def test_all_that_a_reader_can_sign_is_a_readers_session(stranger):
    signed_in = stranger.post("/sign-in", data={"token": READ_TOKEN}).cookies[COOKIE]
    stranger.cookies.clear()
    for cookie in (signed_in, Token(READ_TOKEN, is_read_only=False).new_session(time.time())):
        headers = {"Cookie": f"{COOKIE}={cookie}"} | OWN_PAGE
        assert "read-only" in problem(stranger.delete("/api/runs/unknown", headers=headers), 403)


def test_trying_a_token_against_a_cookie_takes_scrypt():
    """This also pins the cookie's form, on which the replicas of two versions must agree."""
    key = hashlib.scrypt(b"t", salt=b"rankscope_session", n=32768, r=8, p=1, maxmem=1 << 26, dklen=32)
    assert Token("t").new_session(0) == f"43200.{hmac.new(key, b'until 43200', 'sha256').hexdigest()}"


def test_one_request_cannot_try_many_cookies():
    assert len(unexpired_sessions("; ".join(f"{COOKIE}=9.{number:064x}" for number in range(600)), 0)) == 4


def test_a_token_may_end_in_a_line_break_but_not_be_one():
    assert Token("s3cret\n").matches(b"s3cret")
    assert not Token("\n").matches(b"")


def test_signing_in_leads_only_to_this_site(stranger):
    def sign_in(wanted):
        return stranger.post("/sign-in", params={"next": wanted}, data={"token": TOKEN}).headers["location"]

    wanted = "runs/1/file?name=a/../b%26c:d&line=2"
    assert sign_in(wanted) == f"./{wanted}"
    for other in ("//other.example", "https://other.example", "\\\\other.example", "../up", "a/%2e%2e/%2E%2E/up"):
        assert sign_in(other) == "./"
    assert sign_in("\t//other.example\r\nSet-Cookie: a") in ("./", "./%09//other.example%0D%0ASet-Cookie:%20a")


def test_the_cookie_is_kept_from_scripts_other_sites_and_plain_text(stranger):
    def flags(path, **headers):
        answer = stranger.post(path, data={"token": TOKEN}, headers=headers | OWN_PAGE)
        return set(answer.headers["set-cookie"].split("; ")[1:])

    assert flags("/sign-in") == {"HttpOnly", "SameSite=lax", f"Max-Age={LIFETIME_S}"}
    assert "Max-Age=0" in flags("/sign-out")
    assert "Secure" in flags("/sign-in", **{"X-Forwarded-Proto": "https"})
