"""The command line: options and wiring, no logic.

A command imports what it needs when it runs, so that `diagnose` never pays for the servers' libraries.
"""

import io
import sys
import traceback

import typer

from rankscope.cli.baseline import baseline
from rankscope.cli.collect import collect
from rankscope.cli.compare import compare, deltas
from rankscope.cli.correct import correct
from rankscope.cli.diagnose import diagnose
from rankscope.cli.events import events
from rankscope.cli.explain import explain
from rankscope.cli.export import export
from rankscope.cli.inspect import inspect
from rankscope.cli.launch import launch
from rankscope.cli.nodes import nodes
from rankscope.cli.output import EXIT_ERROR
from rankscope.cli.plan import agents, plan
from rankscope.cli.probe import probe
from rankscope.cli.rdma import rdma
from rankscope.cli.runs import runs
from rankscope.cli.scaling import scaling
from rankscope.cli.serve import serve
from rankscope.cli.simulate import simulate
from rankscope.cli.submit import submit

_EXIT_BROKEN_PIPE = 141  # as a shell reports SIGPIPE

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(diagnose)
app.command("plan")(plan)
app.command("agents")(agents)
app.command()(explain)
app.command()(inspect)
app.command()(simulate)
app.command()(compare)
app.command()(scaling)
app.command()(export)
app.command()(serve)
app.command()(submit)
app.command()(runs)
app.command()(correct)
app.command()(nodes)
app.command()(deltas)
app.command()(baseline)
app.command()(events)
app.command()(launch)
app.command()(collect)
app.add_typer(rdma, name="rdma")
app.add_typer(probe, name="probe")


@app.callback()
def rankscope() -> None:
    """Name the cause and the culprit of a failed, hung or slow distributed GPU job."""


def main() -> None:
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
