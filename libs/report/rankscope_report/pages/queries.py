"""Another view of a served page."""

from urllib.parse import urlencode


def with_query(address: str, /, **query: object) -> str:
    """What is None or empty is left out."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{address}{'&' if '?' in address else '?'}{given}" if given else address
