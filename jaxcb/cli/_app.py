"""Assembles the commands, and turns bad input into a short message."""

import _thread
import atexit
import gc
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from .. import __version__
from .._core.errors import InputError
from .._core.files import forget_outputs
from .._core.stopping import TERMINATED
from ._benchmark import benchmark
from ._diagnose import diagnose
from ._env import env
from ._list import list_names
from ._live import live
from ._plot import plot
from ._reproduce import reproduce
from ._run import run
from ._search import search
from ._sweep import sweep
from ._terminal import INTERRUPTED
from ._train import train

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (reproduce, run, benchmark, sweep, plot, search, train, env, diagnose):
    # Typer would cut a summary short to fit one line.
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.command("list")(list_names)
app.add_typer(live, name="live")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"jaxcb {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Simulate bandits with post-action contexts."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line. It exits with 2 on bad input, 130 on Ctrl-C and 143 on SIGTERM."""
    if arguments is None:
        # Importing and tracing make millions of lasting objects, which are slow to sweep so often,
        # and again at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    # So that module:Class finds a policy in the working folder, as `python -m jaxcb` would.
    if "" not in sys.path:
        sys.path.append("")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    earlier_hook, sys.unraisablehook = sys.unraisablehook, _interrupt_again
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(args=arguments, prog_name="jaxcb")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: ran out of memory: try a smaller problem", file=sys.stderr)
        sys.exit(1)
    except SystemExit as stop:
        if stop.code in (INTERRUPTED, TERMINATED) and arguments is None:
            # Files are closed by now, and Python would wait for any thread that is compiling.
            sys.stdout.flush()
            os._exit(stop.code)
        raise
    finally:
        sys.unraisablehook = earlier_hook
        forget_outputs()
    sys.exit(0)


def _interrupt_again(unraisable: Any) -> None:
    """Python drops a Ctrl-C that lands in JAX's garbage-collection callback."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
