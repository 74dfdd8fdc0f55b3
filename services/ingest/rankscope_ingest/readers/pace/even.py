"""An even sample of a series of any length, in constant memory."""

from array import array
from functools import lru_cache
from math import inf
from zlib import crc32


@lru_cache(maxsize=4096)
def _pick(block: int, stride: int) -> int:
    """A place in the block that looks random and is the same in every run."""
    return crc32(f"{block * block} {stride}".encode()) % stride if block else 0


class EvenSample:
    """Keeps the first value, and one of every n after it. What is not above zero and finite was not measured.

    Which one varies: every n-th would always, or never, be the step on which a loader stalls.
    """

    __slots__ = ("_most", "_stride", "_values", "count")

    def __init__(self, most: int = 512) -> None:
        self.count = 0
        self._most = most
        self._stride = 1
        self._values = array("d")

    def add(self, value: float) -> None:
        if not 0 < value < inf:
            return
        block, place = divmod(self.count, self._stride)
        if self._stride == 1 or place == _pick(block, self._stride):
            self._keep(value)
        self.count += 1

    def _keep(self, value: float) -> None:
        self._values.append(value)
        if len(self._values) == self._most:
            self._stride *= 2
            pairs = range(self._most // 2)
            self._thin([2 * pair + 2 * _pick(pair, self._stride) // self._stride for pair in pairs])

    def _thin(self, kept: list[int]) -> None:
        self._values = array("d", map(self._values.__getitem__, kept))

    def repeat(self, value: float, times: int) -> None:
        for _ in range(times):
            self.add(value)

    @property
    def values(self) -> tuple[float, ...]:
        return tuple(self._values)
