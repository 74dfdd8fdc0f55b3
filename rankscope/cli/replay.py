"""`rankscope replay`."""


def replay() -> None:
    raise NotImplementedError
