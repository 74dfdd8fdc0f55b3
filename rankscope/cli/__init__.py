"""The command line: options and wiring, no logic.

A command imports what it needs when it runs, so that `diagnose` never pays for the servers' libraries.
"""

import gc
import io
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from rankscope.cli.baseline import baseline
from rankscope.cli.collect import collect
from rankscope.cli.compare import compare, deltas
from rankscope.cli.correct import correct
from rankscope.cli.dead_letters import dead_letters
from rankscope.cli.delete import delete
from rankscope.cli.diagnose import diagnose
from rankscope.cli.events import events
from rankscope.cli.explain import explain
from rankscope.cli.export import export
from rankscope.cli.help import use_plain_help
from rankscope.cli.inspect import inspect
from rankscope.cli.launch import launch
from rankscope.cli.nodes import nodes
from rankscope.cli.output import EXIT_ERROR
from rankscope.cli.plan import agents, plan
from rankscope.cli.probe import probe
from rankscope.cli.rdma import rdma
from rankscope.cli.rediagnose import rediagnose
from rankscope.cli.replay import replay
from rankscope.cli.runs import runs
from rankscope.cli.scaling import scaling
from rankscope.cli.serve import serve
from rankscope.cli.simulate import CommandWithChoices, simulate
from rankscope.cli.submit import submit

_EXIT_BROKEN_PIPE = 141  # as a shell reports SIGPIPE
# New objects between two collections. At the default, the collector doubles the time that a large run's facts take,
# and slows every import.
_COLLECT_AFTER = 50_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=panel, cls=CommandWithChoices if command is simulate else None)(command)


_add("On files, with no server", diagnose, plan, agents, inspect, explain, compare, scaling, simulate, export)
_add("On the cluster", collect, launch)
_add("With a server", submit, runs, events, correct, rediagnose, delete, nodes, deltas, baseline)
_add("Running a server", serve, dead_letters, replay)
app.add_typer(rdma, name="rdma", rich_help_panel="On the cluster")
app.add_typer(probe, name="probe", rich_help_panel="On the cluster")
use_plain_help(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rankscope {version('rankscope')}")
        raise typer.Exit


@app.callback()
def rankscope(
    _: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Name the cause and the culprit of a failed, hung or slow distributed GPU job.

    Examples:
      rankscope diagnose slurm-7310.out nodes/   # a job's logs
      rankscope simulate --scenario straggler    # with no job at hand
      rankscope serve                            # history and a dashboard

    Results go to stdout, and take --format json. An error goes to stderr, and exits 2.
    """


def main() -> None:
    gc.set_threshold(_COLLECT_AFTER)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # logs hold any character, whatever the locale of a batch job
    try:
        app(prog_name="rankscope")
    except SystemExit as end:
        # When `| head` closes the pipe, Typer and Rich exit 1, which would read as a cause or a regression.
        if isinstance(end.__context__, BrokenPipeError):
            sys.exit(_EXIT_BROKEN_PIPE)
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(EXIT_ERROR)  # Python's own 1 would read as "a cause was found"
