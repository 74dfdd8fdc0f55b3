"""Works out what an export shows: the scenarios, the healthy runs behind their baseline, and the user's own jobs."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from rankscope.offline import report_on
from rankscope.viewing import read_again, view_of
from rankscope_bundle.errors import InputError
from rankscope_bundle.names import clean_name
from rankscope_bundle.sources import find_sources
from rankscope_ingest.members import Progress
from rankscope_ingest.workers import Pool, Workers
from rankscope_report.deltas import ENOUGH_RUNS
from rankscope_report.pages.excerpt import cited
from rankscope_report.pages.run import RunView
from rankscope_schemas.excerpt import Excerpt
from rankscope_schemas.report import Report
from rankscope_schemas.runs import Run
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.errors import unknown
from rankscope_simulator.scenarios import SCENARIOS
from rankscope_simulator.simulate import write_evidence

HEALTHY, WORKLOAD = "healthy", "simulated-training"
_OTHER_SIZES = (8, 16, 64, 128)  # in GPUs, around the default cluster's 32
_PAGE_CONTEXT_LINES = 40
# A run must have a date. The pages of an export never show it, and it only gives the order.
_NO_DATE = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Exhibit:
    """A run with pages of its own. `places` are for its evidence pages."""

    run: Run
    view: RunView
    places: dict[tuple[str, int], Excerpt]


@dataclass(frozen=True)
class Exhibits:
    scenarios: list[Exhibit]  # the healthy one first
    jobs: list[Exhibit]
    # Healthy runs with no pages.
    earlier: list[tuple[Run, Report]]
    other_sizes: list[tuple[Run, Report]]


def work_out(scenarios: Sequence[str], paths: Sequence[str], progress: Progress | None = None) -> Exhibits:
    """With no `scenarios`, all of them. The healthy one is always there, for the others are held against it."""
    if strange := [name for name in scenarios if name not in SCENARIOS]:
        raise InputError(str(unknown("scenario", strange[0], SCENARIOS)))
    jobs = [_job(number, path, progress) for number, path in enumerate(paths, 1)]
    chosen = [name for name in SCENARIOS if name == HEALTHY or name in scenarios or not scenarios]
    with closing(Pool(Workers(from_bytes=0))) as pool:
        pool.takes(0)
        sized = [pool.submit(_healthy, f"{gpus} GPUs", gpus, 0) for gpus in reversed(_OTHER_SIZES)]
        shown = [pool.submit(_scenario, name, ENOUGH_RUNS + turn) for turn, name in enumerate(chosen)]
        earlier = [pool.submit(_healthy, f"seed {seed}", None, seed) for seed in range(1, ENOUGH_RUNS)]
        return Exhibits([wait() for wait in shown], jobs, [wait() for wait in earlier], [wait() for wait in sized])


def _job(number: int, path: str, progress: Progress | None) -> Exhibit:
    view = view_of([path], progress)
    name = "stdin" if path == "-" else clean_name(Path(path).resolve().name)
    return _exhibit(_run(f"job-{number}", name, None, view.report, number), view, path)


def _scenario(name: str, turn: int) -> Exhibit:
    with _evidence_of(Simulation(scenario=name)) as folder:
        view = view_of([folder], workers=1)
        title = "healthy run" if name == HEALTHY else SCENARIOS[name].summary
        return _exhibit(_run(name, title, WORKLOAD, view.report, turn), view, folder)


def _healthy(how: str, gpus: int | None, seed: int) -> tuple[Run, Report]:
    with _evidence_of(Simulation(scenario=HEALTHY, gpus=gpus, seed=seed)) as folder:
        report = report_on([folder], workers=1)
    return _run(f"{HEALTHY}-{how.replace(' ', '-')}", f"healthy run, {how}", WORKLOAD, report, seed), report


@contextmanager
def _evidence_of(request: Simulation) -> Iterator[Path]:
    with TemporaryDirectory(prefix="rankscope-") as folder:
        write_evidence(request, Path(folder))
        yield Path(folder)


def _exhibit(run: Run, view: RunView, path: str | Path) -> Exhibit:
    places = read_again(find_sources([path]), cited([view.report, view.picture]), _PAGE_CONTEXT_LINES)
    return Exhibit(run, replace(view, run=run), places)


def _run(run_id: str, name: str, workload: str | None, report: Report, turn: int) -> Run:
    return Run(
        id=run_id,
        name=name,
        workload=workload,
        labels={},
        submitted_at=_NO_DATE + timedelta(seconds=turn),
        simulated=report.job.simulated,
        status="done",
        revision=1,
        cause=report.verdict.cause,
        job_id=report.job.job_id,
        health_score=report.health.score,
        verdict=report.verdict,
    )
