"""`rankscope dead-letters`."""


def dead_letters() -> None:
    raise NotImplementedError
