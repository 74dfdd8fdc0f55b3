"""Whether waiting will help."""


class DatabaseUnavailable(ConnectionError):
    """The database cannot be reached now."""


class DatabaseUnusable(Exception):
    """The database cannot be used, and waiting will not help."""
