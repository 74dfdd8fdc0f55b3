"""`diagnose --prometheus`."""

from datetime import UTC, datetime
from pathlib import Path

from rankscope.cli.output import note
from rankscope_bundle.sources import Source
from rankscope_ingest.live.prometheus.errors import NoSeries
from rankscope_ingest.live.prometheus.fetching import fetch
from rankscope_ingest.live.prometheus.scope import scope_of
from rankscope_schemas.report import Assessment


def series_for(url: str, first: Assessment, folder: Path) -> list[Source]:
    """Says on stderr what it fetched, or why nothing."""
    now = datetime.now(UTC)
    try:
        fetched = fetch(url, scope_of(first, now), first.job, now, folder)
    except NoSeries as error:
        note(f"nothing from Prometheus: {error}")
        return []
    except Exception as error:  # the first verdict must not be lost; and the error's text could hold the URL
        note(f"nothing from Prometheus: the fetch failed ({type(error).__name__})")
        return []
    note(f"from Prometheus: {fetched.summary}")
    return fetched.sources
