"""The list of runs."""

import re
from collections.abc import Mapping
from functools import cache

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from rankscope_api.pages.site import Served, page
from rankscope_api.routes import Service
from rankscope_api.routes.runs import PageQuery, get_runs
from rankscope_report.pages.runs import FILTERS, Search, SimulatorMenu, runs_page
from rankscope_simulator.knobs import Knobs
from rankscope_simulator.presets import PRESETS
from rankscope_simulator.scenarios import SCENARIOS

router = APIRouter()

_DATE = re.compile(r"\d{4}-\d\d-\d\d")  # pydantic would take `2026` for seconds since 1970
_ADVICE = {
    "cause": "is not a cause. Choose one from the list.",
    "since": "is not a time. Write 2026-05-12, or 2026-05-12 14:30, in UTC unless you add a zone.",
    "cursor": "is not a place in the list. The address may have been cut short.",
}


@router.get("/")
async def get_runs_page(request: Request, service: Service, site: Served) -> Response:
    sent = {name: value for name, value in request.query_params.items() if name in (*FILTERS, "cursor")}
    given = {name: value for name, value in sent.items() if value}
    if given != sent:  # a form sends its empty fields too
        return RedirectResponse(site.runs(**given), 303)
    filters = {name: value for name, value in given.items() if name in FILTERS}
    if mistakes := _mistakes(given):
        return page(runs_page([], site, Search(filters, mistakes), simulator_menu()), 422)
    found = await get_runs(PageQuery.model_validate(given), service)
    return page(runs_page(found.items, site, Search(filters, {}, given.get("cursor"), found.next), simulator_menu()))


def _mistakes(given: Mapping[str, str]) -> dict[str, str]:
    wrong = ["since"] if "since" in given and not _DATE.match(given["since"]) else []
    try:
        PageQuery.model_validate(given)
    except ValidationError as error:
        wrong += [str(one["loc"][0]) for one in error.errors()]
    return {name: f"“{given[name]}” {_ADVICE.get(name, 'is not valid.')}" for name in wrong}


@cache
def simulator_menu() -> SimulatorMenu:
    return SimulatorMenu(
        scenarios={name: scenario.summary for name, scenario in SCENARIOS.items()},
        clusters={name: preset.summary for name, preset in PRESETS.items()},
        knobs={
            f"{name}={str(knob.default).lower()}": knob.description or "" for name, knob in Knobs.model_fields.items()
        },
    )
