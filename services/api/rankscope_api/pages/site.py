"""The addresses of the served pages, and the policy that every page has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from rankscope_report.pages import policy
from rankscope_report.pages.assets import asset
from rankscope_report.pages.site import Site
from rankscope_schemas.report import Evidence

_READ_BY_PAGES = ("", "events")  # a page uses any other address of the API to change something


@dataclass(frozen=True)
class ServedSite(Site):
    """Every address is relative, so that a proxy may serve the pages under a prefix."""

    root: str
    is_signed_in: bool = False
    is_read_only: bool = False

    def asset(self, name: str) -> str:
        return self._at(f"static/{name}", v=asset(name).version)

    def api(self, path: str) -> str | None:
        """With no address, a template leaves out the button that would be refused."""
        return None if self.is_read_only and path not in _READ_BY_PAGES else self._at(f"api/{path}")

    def runs(self, **filters: str) -> str:
        return self._at("", **filters)

    def run(self, run_id: str) -> str:
        return self._at(f"runs/{run_id}")

    def report(self, run_id: str, form: Literal["markdown", "html", "json"]) -> str:
        return self._at(f"api/runs/{run_id}" if form == "json" else f"api/runs/{run_id}/report?format={form}")

    def evidence(self, run_id: str, evidence: Evidence) -> str | None:
        return None if evidence.line is None else self.file(run_id, evidence.file, evidence.line)

    def file(self, run_id: str, name: str, line: int | None = None, start: int | None = None) -> str:
        address = self._at(f"runs/{run_id}/file", name=name, line=line, start=start)
        return f"{address}#L{line}" if line and not start else address

    def workload(self, name: str, gpus: int | None = None, simulated: bool | None = None) -> str:
        if name in (".", ".."):
            return self._at("workloads", name=name, gpus=gpus, simulated=simulated)
        return self._at(f"workloads/{quote(name, safe='')}", gpus=gpus, simulated=simulated)

    def compare(self, run_ids: Sequence[str] = ()) -> str:
        return self._at("compare", runs=",".join(run_ids) or None)

    def nodes(self) -> str:
        return self._at("nodes")

    def node(self, name: str) -> str:
        return self._at(f"nodes/{quote(name, safe='')}")

    def sign_out(self) -> str | None:
        return self._at("sign-out") if self.is_signed_in else None

    def _at(self, path: str, /, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value is not None}, safe=",/")
        return f"{self.root}{path}?{given}" if given else f"{self.root}{path}"


def site_of(request: Request) -> ServedSite:
    depth = request.scope["raw_path"].count(b"/") - 1  # as the browser counts: an escaped slash is none
    is_signed_in, is_read_only = (getattr(request.state, name, False) for name in ("is_signed_in", "is_read_only"))
    return ServedSite("../" * depth or "./", is_signed_in, is_read_only)


Served = Annotated[ServedSite, Depends(site_of)]


def page(document: str, status: int = 200, its_policy: str = policy.LINKED) -> HTMLResponse:
    return HTMLResponse(document, status, {"Content-Security-Policy": f"{its_policy}; frame-ancestors 'none'"})
