"""`rankscope rdma`."""

import typer

rdma = typer.Typer(no_args_is_help=True)
