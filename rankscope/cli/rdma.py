"""`rankscope rdma`."""

import typer

from rankscope.cli.output import fail
from rankscope.cli.rdma_bandwidth import SYS, Sysfs, bandwidth
from rankscope.cli.sheets import Form, SheetFormat

rdma = typer.Typer(no_args_is_help=True, help="Check RDMA devices, and the bandwidth between two nodes.")
rdma.add_typer(bandwidth, name="bandwidth")


@rdma.command()
def env(sysfs: Sysfs = SYS, form: Form = SheetFormat.TEXT) -> None:
    """List the RDMA ports, and recommend NCCL's variables.

    It also gives a `docker run` line that passes the devices on.

    Example:
      rankscope rdma env --sysfs sosreport/sys
    """
    from rankscope_tools.errors import ToolError
    from rankscope_tools.rdma.environment import describe_environment
    from rankscope_tools.rdma.sheets import render_environment

    try:
        found = describe_environment(sysfs)
    except ToolError as error:
        fail(str(error))
    is_json = form is SheetFormat.JSON
    print(found.model_dump_json(indent=2) if is_json else render_environment(found, form is SheetFormat.MARKDOWN))
