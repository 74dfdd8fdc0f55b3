"""`rankscope probe`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rankscope.cli.output import EXIT_ERROR, fail, note
from rankscope.cli.sheets import Form, SheetFormat, print_sheet
from rankscope_tools.errors import ToolError

probe = typer.Typer(no_args_is_help=True, help="Find slow nodes and links, by timing TCP transfers.")

_NODES_HELP = 'YAML, with a list "nodes" of name and address (HOST:PORT).'
_PEERS_HELP = "The node file, for --pairwise: the only peers that this server will connect to."
_ANNOTATE_HELP = "Annotate each straggler's Kubernetes Node, and clear the annotation of each sound one."


@probe.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes any free one.")] = 7373,
    nodes: Annotated[Path | None, typer.Option(metavar="FILE", help=_PEERS_HELP)] = None,
) -> None:
    """Answer probes on this node, until SIGTERM.

    Example:
      rankscope probe serve --host 0.0.0.0 --nodes nodes.yaml
    """
    from rankscope_tools.probe import server
    from rankscope_tools.probe.nodes import read_nodes

    try:
        server.serve(host, port, read_nodes(nodes) if nodes else [], lambda at: note(f"probe listening on {at}"))
    except ToolError as error:
        fail(str(error))


@probe.command()
def run(
    nodes: Annotated[Path, typer.Option(metavar="FILE", help=_NODES_HELP)],
    iterations: Annotated[int, typer.Option(metavar="N", help="Timed payloads in each test, after a warm-up.")] = 5,
    payload: Annotated[str, typer.Option(metavar="SIZE", help="Bytes, or a size such as 4MiB.")] = "1MiB",
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The longest that one test may take.")] = 10,
    pairwise: Annotated[bool, typer.Option("--pairwise", help="Have the nodes test each other too.")] = False,
    simulate_fault: Annotated[str | None, typer.Option(metavar="NAME", help="Delay this node, as a drill.")] = None,
    annotate_stragglers: Annotated[bool, typer.Option("--annotate-stragglers", help=_ANNOTATE_HELP)] = False,
    form: Form = SheetFormat.TEXT,
) -> None:
    """Time every node, and name the slow and the dead.

    Example:
      rankscope probe run --nodes nodes.yaml --pairwise

    Exits 0 if all is well, 1 with a straggler or a dead node, and 2 on an error.
    """
    from rankscope_tools.probe import run as running
    from rankscope_tools.probe.nodes import read_nodes
    from rankscope_tools.probe.protocol import Trial
    from rankscope_tools.probe.sheet import probe_sheet

    try:
        test = Trial.from_options(payload, iterations, timeout)
        result = running.probe(read_nodes(nodes), test, pairwise=pairwise, drilled=simulate_fault)
    except ToolError as error:
        fail(str(error))
    print_sheet(result, probe_sheet, form)
    code = 0 if result.is_clean else 1
    if annotate_stragglers:
        from rankscope_tools.probe.annotating import annotate

        sys.stdout.flush()  # the measurement must outlive whatever the API does
        for remark in annotate(result):
            note(remark.text)
            code = EXIT_ERROR if remark.failed else code
    raise typer.Exit(code)
