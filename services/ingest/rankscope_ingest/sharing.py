"""Shares the files among workers: small ones in batches, and a large one in stretches."""

import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, cast

from rankscope_bundle.budget import Budget
from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import FACTS, SHARES
from rankscope_bundle.names import DistinctNames
from rankscope_bundle.sources import Source
from rankscope_bundle.stream import Stream
from rankscope_bundle.walk import Member, Unreadable, is_alone, members_of
from rankscope_ingest.members import Progress, Read, read_member
from rankscope_ingest.scanner import triggers
from rankscope_ingest.workers import Pool

_BATCH_BYTES = 2 << 20  # long enough to hide the hand-over, and short enough that all workers end together
_BYTES_PER_FILE = 32 << 10  # what opening a file costs, in bytes that could be read meanwhile
_LARGEST_HANDED_OVER_BYTES = 16 << 20  # of an archive's member, which is held in memory until it is read
_TASKS_AHEAD = 3  # for each worker

# What a worker read, and what that took of the budget; None if its share was too small.
_Spent = tuple[Read, Budget | None]


def read_all(sources: Sequence[Source], progress: Progress | None, pool: Pool) -> Read:
    triggers()  # before the workers are forked, so that they share it
    sharing = _Sharing(progress, pool, is_alone(sources))
    sizes = [source.size_bytes for source in sources]
    total = sum((size or 0) + _BYTES_PER_FILE for size in sizes)
    is_shared = pool.takes(total)
    for source, size in zip(sources, sizes, strict=True):
        # One worker would be left alone with a source that is a large part of all.
        if is_shared and size is not None and 2 * pool.count * size < total:
            sharing.add_source(source, size)
        else:
            sharing.unpack(source)
    return sharing.finish()


class _Sharing:
    """Results are taken in the order of the files, and so do not depend on which worker was first."""

    def __init__(self, progress: Progress | None, pool: Pool, alone: bool) -> None:
        self._progress, self._pool, self._alone = progress, pool, alone
        self._read = Read([], [])
        self._names = DistinctNames()
        self._budget = Budget()
        self._most_facts = SHARES * FACTS.most
        self._under_way: deque[Callable[[], None]] = deque()
        self._sources: list[Source] = []
        self._contents: list[tuple[str, bytes]] = []
        self._batch_bytes = 0

    def add_source(self, source: Source, size: int) -> None:
        if self._contents:
            self._hand_over()
        self._sources.append(source)
        self._grow(size)

    def unpack(self, source: Source) -> None:
        self._catch_up()
        for member in self._named_members(source):
            content = _small_content(member) if self._pool.takes(_BYTES_PER_FILE) else None
            if content is None:
                self._catch_up()
                self._keep(read_member(member, self._progress, self._pool))
            else:
                self._contents.append((member.name, content))
                self._grow(len(content))

    def finish(self) -> Read:
        self._catch_up()
        return self._read

    def _named_members(self, source: Source) -> Iterator[Member | Unreadable]:
        members = members_of(source, self._alone, self._budget)
        return (member.named(self._names.claim(member.name)) for member in members)

    def _keep(self, read: Read) -> None:
        if read.facts and len(self._read.facts) + len(read.facts) > self._most_facts:
            reason = str(self._budget.refusal(FACTS, is_shared=True))
            read = Read([], [its._replace(reason=reason) if its.formats else its for its in read.outcomes])
        self._read.add(read)

    def _grow(self, size: int) -> None:
        self._batch_bytes += size + _BYTES_PER_FILE
        if self._batch_bytes >= _BATCH_BYTES:
            self._hand_over()
            while len(self._under_way) > _TASKS_AHEAD * self._pool.count:
                self._under_way.popleft()()

    def _catch_up(self) -> None:
        self._hand_over()
        while self._under_way:
            self._under_way.popleft()()

    def _hand_over(self) -> None:
        size = self._batch_bytes - _BYTES_PER_FILE * (len(self._sources) + len(self._contents))
        if self._sources:
            share = self._budget.share(among=_TASKS_AHEAD * self._pool.count + 1)
            result = self._pool.submit(_read_sources, self._sources, share)
            self._under_way.append(partial(self._take_sources, self._sources, size, result))
        elif self._contents:
            self._under_way.append(partial(self._take, size, self._pool.submit(_read_contents, self._contents)))
        self._sources, self._contents, self._batch_bytes = [], [], 0

    def _take(self, size: int, result: Callable[[], Read]) -> None:
        read = result()
        self._keep(read)
        if self._progress:
            self._progress(read.outcomes[-1].file, size)

    def _take_sources(self, sources: Sequence[Source], size: int, result: Callable[[], _Spent]) -> None:
        read, spent = result()
        if spent and self._budget.covers(spent) and self._names.claim_all([its.file for its in read.outcomes]):
            self._budget = self._budget.less(spent)
            self._take(size, lambda: read)
            return
        for source in sources:  # a worker could not know how much is left, or that two files have one name
            for member in self._named_members(source):
                self._keep(read_member(member, self._progress, self._pool))


def _small_content(member: Member | Unreadable) -> bytes | None:
    """None for a large or damaged file, whose stream still holds all of it."""
    if isinstance(member, Unreadable):
        return None
    stream = cast(Stream, member.stream)
    try:
        content = stream.peek(_LARGEST_HANDED_OVER_BYTES + 1)
    except InputError:
        return None
    return content if len(content) <= _LARGEST_HANDED_OVER_BYTES and not stream.is_damaged else None


def _read_sources(sources: Sequence[Source], share: Budget) -> _Spent:
    read, left = Read.nothing(), replace(share)
    for source in sources:
        for member in members_of(source, False, left):
            read.add(read_member(member))
            if left.has_refused or len(read.facts) > FACTS.most:
                return Read.nothing(), None
    return read, share.less(left)


def _read_contents(contents: Sequence[tuple[str, bytes]]) -> Read:
    read = Read.nothing()
    for name, content in contents:
        stream = Stream(io.BytesIO(content).read)
        read.add(read_member(Member(name, cast(IO[bytes], stream), content[:512])))
    return read
