"""Where a page's links lead."""

from collections.abc import Sequence
from typing import Literal

from rankscope_schemas.report import Evidence


class Site:
    """This one is a single file, and links nowhere. A template leaves out what has no address."""

    def tells_time(self) -> bool:
        """Whether a run's dates are real. In an export nothing was submitted, and they only give the order."""
        return True

    def scenarios(self) -> Sequence[str]:
        """The ids of the runs that a visitor can switch between."""
        return ()

    def asset(self, name: str) -> str | None:
        """With no address, an asset is written into the page."""
        return None

    def api(self, path: str) -> str | None:
        """`path` follows `/api/`, and is quoted already."""
        return None

    def runs(self, **filters: str) -> str | None:
        return None

    def run(self, run_id: str) -> str | None:
        return None

    def evidence(self, run_id: str, evidence: Evidence) -> str | None:
        return None

    def file(self, run_id: str, name: str, line: int | None = None, start: int | None = None) -> str | None:
        """Any place in a file: `line` is the one to mark, and `start` the first to show."""
        return None

    def report(self, run_id: str, form: Literal["markdown", "html", "json"]) -> str | None:
        return None

    def workload(self, name: str, gpus: int | None = None, simulated: bool | None = None) -> str | None:
        return None

    def compare(self, run_ids: Sequence[str] = ()) -> str | None:
        return None

    def nodes(self) -> str | None:
        return None

    def node(self, name: str) -> str | None:
        return None

    def sign_out(self) -> str | None:
        return None
