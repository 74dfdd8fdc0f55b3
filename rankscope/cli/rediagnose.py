"""`rankscope rediagnose`."""


def rediagnose() -> None:
    raise NotImplementedError
