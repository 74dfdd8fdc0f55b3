"""The cookie of a browser that has signed in: a time of expiry, signed with the token.

So every replica can check it, nothing is stored, and a new token ends every session.
"""

import hashlib
import hmac
import re
from dataclasses import dataclass

COOKIE = "rankscope_session"
LIFETIME_S = 12 * 3600  # a shift on call
# A browser sends several where servers share a host.
_SESSION = re.compile(rf"(?:^|; *){COOKIE}=([0-9]{{1,12}})\.([0-9a-f]{{64}})(?=;|$)")


@dataclass(frozen=True)
class Sessions:
    token: str

    def is_token(self, offered: bytes) -> bool:
        # Digests are compared, so that the time taken does not even tell the token's length.
        digests = hashlib.sha256(offered.strip()).digest(), hashlib.sha256(self.token.encode()).digest()
        return hmac.compare_digest(*digests)

    def begin(self, now_s: float) -> str:
        expiry = str(int(now_s) + LIFETIME_S)
        return f"{expiry}.{self._signature(expiry)}"

    def is_among(self, cookies: str, now_s: float) -> bool:
        return any(
            hmac.compare_digest(signature, self._signature(expiry)) and now_s < int(expiry)
            for expiry, signature in _SESSION.findall(cookies)
        )

    def _signature(self, expiry: str) -> str:
        return hmac.new(self.token.encode(), f"{COOKIE} until {expiry}".encode(), "sha256").hexdigest()
