"""The `sigfactor` command."""

import gc
import os
import sys

import typer

from sigfactor.pipeline.cli import agent, data, events, factsheet, fetch, mine, orders, screen, study, tearsheet

app = typer.Typer(
    help="From bars to log-signature factors, long/short baskets and tear-sheets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (study, orders, factsheet, data, fetch, tearsheet, events, screen, mine, agent):
    app.add_typer(commands.app)


def main() -> None:
    """Run the command line. Bad input ends in one plain message and status 2."""
    # The libraries make millions of objects that live to the end, and searching them for garbage would take seconds.
    gc.set_threshold(100_000)
    # A thread that returns from NumPy would otherwise wait 5 ms for one that runs Python.
    sys.setswitchinterval(0.0002)
    # OpenBLAS's idle threads would otherwise spin for a tenth of a second after each call, on cores that ours need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        app()
    except Exception as error:
        from sigfactor.runtime.errors import InputError

        if not isinstance(error, InputError | OSError):
            raise
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()
