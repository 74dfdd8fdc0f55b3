"""`rankscope probe`."""

import typer

probe = typer.Typer(no_args_is_help=True)
