"""`rankscope delete`."""


def delete() -> None:
    raise NotImplementedError
