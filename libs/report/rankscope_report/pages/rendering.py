"""Fills a template. Whatever is put in is escaped, and a name that was not given is an error."""

import hashlib
from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rankscope_catalog.causes import CAUSES
from rankscope_catalog.metrics import METRICS
from rankscope_report import words
from rankscope_report.outline import location
from rankscope_report.pages import assets, policy
from rankscope_report.pages.site import Site
from rankscope_schemas.causes import Cause
from rankscope_schemas.runs import Run


def render(template: str, site: Site, **context: Any) -> str:
    return _environment().get_template(template).render(site=site, **context)


def tone_of(cause: Cause | None, health_score: int | None) -> str:
    """A class of `base.css`, which gives both a colour and a sign."""
    if cause in (None, Cause.INCONCLUSIVE):
        return "unknown"
    return "good" if cause is Cause.HEALTHY else "warn" if health_score else "bad"


def version_of(run: Run) -> str:
    """Changes whenever the run does, so that an open page can ask cheaply whether it is out of date."""
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]


def _in_utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _shown(value: object) -> object:
    """A control character from a log must not turn the text around, and a lone surrogate cannot be sent."""
    return words.printable(value).encode(errors="replace").decode() if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(
        assets=assets,
        policy=policy,
        words=words,
        CAUSES=CAUSES,
        METRICS=METRICS,
        tone_of=tone_of,
        version_of=version_of,
    )
    environment.filters.update(location=location, in_utc=_in_utc)
    return environment
