"""Counts what one diagnosis unpacks, against the limits."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rankscope_bundle.limits import BOMBS, FILES, RATIO, SHARES, SPARE_BYTES, UNPACKED_BYTES, Limit, LimitError, factor

Pull = Callable[[int], bytes]

# What a call costs, in bytes that could be unpacked meanwhile. gzip reads its padding one byte at a time.
_BYTES_PER_PULL = 256


@dataclass(slots=True)
class Budget:
    """What is left. A worker gets a share, and what it spent is taken from the whole once its result is in."""

    unpacked_bytes: int = field(default_factory=lambda: SHARES * UNPACKED_BYTES.most)
    files: int = field(default_factory=lambda: SHARES * FILES.most)
    spare_bytes: int = field(default_factory=lambda: int(SPARE_BYTES * factor()))
    has_refused: bool = False

    def share(self, among: int) -> "Budget":
        return Budget(self.unpacked_bytes // among, self.files // among, self.spare_bytes // among)

    def less(self, other: "Budget") -> "Budget":
        return Budget(
            self.unpacked_bytes - other.unpacked_bytes, self.files - other.files, self.spare_bytes - other.spare_bytes
        )

    def covers(self, spent: "Budget") -> bool:
        left = self.less(spent)
        return min(left.unpacked_bytes, left.files, left.spare_bytes) >= 0

    def refusal(self, limit: Limit, is_shared: bool = False) -> LimitError:
        self.has_refused = True
        return LimitError(f"with the files before it, {limit.refusal()}") if is_shared else limit.refusal()


class Account:
    """One source's use of the budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._bytes_left, self._files_left = UNPACKED_BYTES.most, FILES.most
        self._bombs = 0

    def bomb(self, ratio: Limit) -> LimitError:
        self._bombs += 1
        return self.budget.refusal(ratio)

    def check_bombs(self) -> None:
        if self._bombs > BOMBS:
            raise self.budget.refusal(RATIO)

    def expect(self, size_bytes: int = 0, files: int = 0) -> None:
        """Refuses at once what an archive says that it holds."""
        if size_bytes > min(self._bytes_left, self.budget.unpacked_bytes):
            raise self.budget.refusal(UNPACKED_BYTES, is_shared=size_bytes <= self._bytes_left)
        if files > min(self._files_left, self.budget.files):
            raise self.budget.refusal(FILES, is_shared=files <= self._files_left)

    def spend(self, size_bytes: int = 0, files: int = 0) -> None:
        self.expect(size_bytes, files)
        self._bytes_left -= size_bytes
        self._files_left -= files
        self.budget.unpacked_bytes -= size_bytes
        self.budget.files -= files


class Meter:
    """One layer of packing. What comes out of it, and what comes out of the layers inside it, is held to its size."""

    def __init__(
        self, account: Account, packed_bytes: Callable[[], int], ratio: Limit = RATIO, outer: "Meter | None" = None
    ) -> None:
        self.account = account
        self._packed_bytes, self._ratio = packed_bytes, ratio
        self._most_own, self._most_inner = ratio.most, RATIO.most
        self._outers: tuple[Meter, ...] = (outer, *outer._outers) if outer else ()
        self._own_bytes = self._inner_bytes = 0

    def inner(self, packed_bytes: Callable[[], int], ratio: Limit = RATIO) -> "Meter":
        return Meter(self.account, packed_bytes, ratio, self)

    def expect(self, size_bytes: int) -> None:
        """For a layer whose packed size is known from the start."""
        self.account.expect(size_bytes)
        if size_bytes - self._most_own * self._packed_bytes() > self.account.budget.spare_bytes:
            raise self.account.bomb(self._ratio)

    def counting(self, pull: Pull) -> Pull:
        def counted(size: int) -> bytes:
            if data := pull(size):
                self._spend(max(len(data), _BYTES_PER_PULL))
            return data

        return counted

    def _spend(self, size: int) -> None:
        budget = self.account.budget
        if not (exceeded := self._exceeded_by(size)):
            self._own_bytes += size
            for outer in self._outers:
                outer._inner_bytes += size
        elif size <= budget.spare_bytes:
            budget.spare_bytes -= size
        else:
            raise self.account.bomb(exceeded)
        self.account.spend(size)

    def _exceeded_by(self, size: int) -> Limit | None:
        if self._own_bytes + size > self._most_own * self._packed_bytes():
            return self._ratio
        if any(outer._inner_bytes + size > outer._most_inner * outer._packed_bytes() for outer in self._outers):
            return RATIO
        return None
