"""`rankscope collect`."""


def collect() -> None:
    """Gather evidence."""
