"""The page of a large run, in Chromium, and what its picture adds to the diagnosis."""

import gc
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import pytest
from playwright.sync_api import Browser, Response
from playwright.sync_api import Error as BrowserError

from benchmarks.bench import LOST_GPU, Bench
from benchmarks.inputs.archives import ARCHIVE, write_archive
from benchmarks.inputs.hung_job import CULPRIT, host_name
from benchmarks.measure import MB, Failed
from benchmarks.table import Result, met_if
from rankscope_bundle.sources import find_sources
from rankscope_diagnose import diagnosis
from rankscope_diagnose.picture import draw
from rankscope_ingest.observe import observe
from rankscope_report.pages.assets import PLOTLY
from tests.browser import chromium, watched_page
from tests.servers import Deployment

_MOST_MB = 2
_MOST_S = 2
_PATIENCE_S = 600


class _Visit(NamedTuple):
    usable_s: float
    size_mb: float


def pages(bench: Bench) -> Iterator[Result]:
    ranks = bench.size(16_384, 256)
    archive = bench.input(write_archive, ranks) / ARCHIVE
    try:
        with (
            chromium() as browser,
            tempfile.TemporaryDirectory(prefix="rankscope-benchmark-") as folder,
            Deployment(Path(folder)) as server,
        ):
            address = _submit(server.url, archive)
            first, *later = [_visit(browser, address, ranks - 1) for _ in range(bench.repeats + 1)]
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        raise Failed(f"this row {missing.msg}") from None
    except BrowserError as error:
        raise Failed(f"the page did not become usable: {error.message}") from None

    yield Result(
        f"all that the page of {ranks:,} ranks loads but the chart library, uncompressed",
        f"{first.size_mb:.2f} MB",
        goal=f"under {_MOST_MB} MB",
        outcome=met_if(first.size_mb < _MOST_MB),
        figures={"size_mb": first.size_mb},
    )
    usable_s = median(visit.usable_s for visit in later)
    yield Result(
        "with a cold cache, until it shows the verdict and its rank map has answered input",
        f"{usable_s:.2f} s; {first.usable_s:.2f} s as the server's first page",
        goal=f"at most {_MOST_S} s",
        outcome=met_if(usable_s <= _MOST_S, first.usable_s <= _MOST_S),
        figures={"usable_s": usable_s, "first_usable_s": first.usable_s},
    )
    yield _cost_of_picture(archive, bench.repeats)


def _submit(url: str, archive: Path) -> str:
    with archive.open("rb") as file:
        query = {"wait": _PATIENCE_S}
        answer = httpx.post(f"{url}/api/runs", files={"files": file}, params=query, timeout=None, trust_env=False)
    if answer.status_code != httpx.codes.OK or (run := answer.json())["status"] != "done":
        raise Failed(f"the upload gave {answer.status_code}: {answer.text[:300]}")
    LOST_GPU.check(run)
    return f"{url}/runs/{run['id']}"


def _visit(browser: Browser, address: str, rank: int) -> _Visit:
    """In a context of its own, whose cache is empty."""
    with watched_page(browser) as page:
        loaded: list[Response] = []
        page.on("response", lambda response: loaded.append(response))
        start = time.perf_counter()
        page.goto(address, wait_until="commit")
        # Selectors by role would go over the whole page, and be timed with it.
        page.locator(".verdict .culprit", has_text=host_name(CULPRIT // 8)).wait_for()
        page.locator(".rank-cell.rank-culprit", has_text=str(CULPRIT)).wait_for()
        page.locator("#ranks input").fill(str(rank))
        answer = f"Rank {rank}, host {host_name(rank // 8)}, GPU {rank % 8}: waiting"
        page.locator(".rank-readout", has_text=answer).wait_for()
        usable_s = time.perf_counter() - start
        page.wait_for_load_state("load")
        # The stream of events has no end, and a 304 no body.
        files = [one for one in loaded if one.ok and one.request.resource_type != "eventsource"]
        return _Visit(usable_s, sum(len(one.body()) for one in files if PLOTLY not in one.url) / MB)


def _cost_of_picture(archive: Path, repeats: int) -> Result:
    start = time.perf_counter()
    observations = observe(find_sources([archive]))
    read_s, judged, drawn = time.perf_counter() - start, list[float](), list[float]()
    gc.disable()  # as `rankscope diagnose` does
    try:
        for _ in range(repeats):
            start = time.perf_counter()
            job = diagnosis._job(observations)
            assessment = diagnosis._assess(job, observations, None)
            judged.append(time.perf_counter() - start)
            picture = draw(job, assessment)
            drawn.append(time.perf_counter() - start - judged[-1])
    finally:
        gc.enable()
    picture_s, rest_s, stored_kb = median(drawn), read_s + median(judged), len(picture.model_dump_json()) / 1000
    return Result(
        "drawing that run's picture",
        f"{picture_s:.2f} s, and {stored_kb:,.0f} kB to store",
        f"reading: {read_s:.2f} s; judging: {median(judged):.2f} s",
        picture_s / rest_s,
        figures={"picture_s": picture_s, "read_s": read_s, "judge_s": median(judged), "stored_kb": stored_kb},
    )
