"""Whether waiting will help."""


class DatabaseUnavailable(ConnectionError):
    """The database cannot be reached now, or is full."""

    is_outage = True  # even if it is full: no one event's rows fill it, and it could not record a dead letter either


class DatabaseUnusable(Exception):
    """The database cannot be used, and waiting will not help."""
