"""What a reader of one format provides."""

from collections.abc import Iterable, Mapping
from typing import IO, ClassVar, Protocol

from rankscope_ingest.line import Block, Line
from rankscope_schemas.facts import AnyFact


class Reader:
    """States the facts in the lines of one file. A new one is made for each file that hits one of its triggers.

    A trigger is a Hyperscan pattern (no look-around, no back-reference) that is matched anywhere in the raw text,
    launcher prefixes included; `^` and `$` match at line ends. Only lines that hit one reach `read`, so a trigger should
    be rare in other formats and rest on a literal. A hit is a hint: `read` must confirm it.
    """

    format: ClassVar[str]
    triggers: ClassVar[tuple[str, ...]] = ()
    # For lines that come by the million and say the same: only the first hit in each block is delivered.
    sampled_triggers: ClassVar[tuple[str, ...]] = ()
    # For a line that is printed as something begins and again as it ends: its trigger, and the words after which the
    # two differ. The second is not delivered if the first is in its block.
    printed_twice: ClassVar[Mapping[str, bytes]] = {}
    # For formats in which every line counts, such as a scrape: the reader searches each block itself.
    takes_blocks: ClassVar[bool] = False
    # The kernel's lines can come by the million. With this they reach the reader only while it is following.
    skips_kernel_lines: ClassVar[bool] = False

    # While this is set, `read` gets every line, hit or not: for tables, documents and tracebacks.
    following = False
    # Set this for a file that is in the format but may hold no fact, such as a kernel log with nothing wrong.
    recognised = False

    def read(self, line: Line) -> Iterable[AnyFact]:
        raise NotImplementedError

    def read_block(self, block: Block) -> Iterable[AnyFact]:
        """Called in place of `read`, where `takes_blocks` is set, for each block in which a trigger is hit."""
        raise NotImplementedError

    def is_at_rest(self, line_number: int) -> bool:
        """Whether, from this line on, it would read just as a new reader does. What it holds back, `finish` gives.

        Only the readers that say so can share one large file among cores.
        """
        return False

    def finish(self) -> Iterable[AnyFact]:
        """The facts that were held back until the end of the file."""
        return ()


class WholeFileReader(Protocol):
    """For a file that is no stream of lines, such as a pickle. It is offered each file before the scanner is."""

    format: str

    def recognises(self, name: str, head: bytes) -> bool:
        """Must be quick: it is asked of every file, with that file's first 512 bytes or more."""

    def read(self, name: str, stream: IO[bytes]) -> Iterable[AnyFact]:
        """Raises `InputError` for a damaged file."""
