"""A token, and the cookie of a browser that has signed in with it: a time of expiry, signed with a key from that token.

So every replica can check it, nothing is stored, and a new token ends its sessions. Each of the two tokens has a key of
its own, so that neither the read-only token nor its cookie tells anything of the other.
"""

import hashlib
import hmac
import re
from dataclasses import dataclass, field
from functools import cached_property

COOKIE = "rankscope_session"
LIFETIME_S = 12 * 3600  # a shift on call
_SESSION = re.compile(rf"(?:^|; *){COOKIE}=([0-9]{{1,12}}\.[0-9a-f]{{64}})(?=;|$)")
# A browser sends several where servers share a host. Each could be a guess at the token.
_MOST_SESSIONS = 4


def unexpired_sessions(cookies: str, now_s: float) -> list[str]:
    return [one for one in _SESSION.findall(cookies) if now_s < int(one.partition(".")[0])][:_MOST_SESSIONS]


@dataclass(frozen=True)
class Token:
    secret: str = field(repr=False)
    is_read_only: bool = False

    def matches(self, offered: bytes) -> bool:
        # Digests are compared, so that the time taken does not even tell the token's length.
        digests = hashlib.sha256(offered.strip()).digest(), hashlib.sha256(self._bytes).digest()
        return hmac.compare_digest(*digests) and bool(self._bytes)

    def new_session(self, now_s: float) -> str:
        return self._session_until(str(int(now_s) + LIFETIME_S))

    def has_signed(self, session: str) -> bool:
        return hmac.compare_digest(session, self._session_until(session.partition(".")[0]))

    def _session_until(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._key, f'until {expiry}'.encode(), 'sha256').hexdigest()}"

    @property
    def _bytes(self) -> bytes:
        """A secret that was made from a file often ends in a line break, which no header can carry."""
        return self.secret.encode(errors="surrogateescape").strip()

    @cached_property
    def _key(self) -> bytes:
        """Whoever has a cookie can try tokens against it at home, so each try costs 32 MiB and about 0.1 s.

        The salt is fixed: replicas share no other secret, and one from the cookie would let strangers set us to work.
        """
        return hashlib.scrypt(self._bytes, salt=COOKIE.encode(), n=2**15, r=8, p=1, maxmem=64 << 20, dklen=32)
