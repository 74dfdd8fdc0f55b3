"""The line with which the simulator marks its files."""

import re
from collections.abc import Iterator

from rankscope_ingest.line import Line
from rankscope_ingest.readers.patterns import PatternReader, on
from rankscope_schemas.facts.job import Setting

MARK = "rankscope simulator: no job ran"


class SimulatorMark(PatternReader):
    format = "simulated"

    # rankscope simulator: no job ran, and every figure in these files is made up.
    @on(MARK)
    def mark(self, line: Line, found: re.Match[str]) -> Iterator[Setting]:
        yield Setting(at=line.place(), group="job", name="simulated", value="true")
