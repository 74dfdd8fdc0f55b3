"""Why a run gets no series. It keeps its verdict either way."""


class NoSeries(Exception):
    """The message says why, in words for the user, and holds nothing of the URL but its host."""


class Unreachable(NoSeries):
    """The same queries may work later."""
