"""Puts the commands together, and turns every way of ending into an exit code."""

import atexit
import functools
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from regfix import __version__
from regfix.cli.streams import Status, tell
from regfix.errors import RegfixError
from regfix.plan.journal import recover
from regfix.project.config import find_root
from regfix.system.cancel import EVERYTHING, CancelledError
from regfix.system.shutdown import shut_down

# In the order of `--help`. Each is a function in the module of its name, and returns its exit
# code, or None for 0.
COMMANDS = (
    *("suggest", "tune", "apply", "report", "explain", "check"),
    *("capture", "rule", "doctor", "server", "merge", "clean"),
)


def main(arguments: Sequence[str] | None = None) -> None:
    # A run keeps most of what it makes, so collecting every 700 objects only wastes time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and so does collecting them all on the way out
    words = list(sys.argv[1:] if arguments is None else arguments)
    split = words.index("--") if "--" in words else len(words)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_regfix)
    # Setting a command up takes longer than a hook's whole work on a plain file.
    for name in [word for word in words[:1] if word in COMMANDS] or COMMANDS:
        app.command()(_guarded(getattr(import_module(f"regfix.cli.{name}"), name)))
    if words[:1] in (["suggest"], ["tune"]):
        _discard_older_plan(words[:split])
    app(words[:split], prog_name="regfix", obj=words[split + 1 :])


def _discard_older_plan(words: Sequence[str]) -> None:
    """First of all, so that a run that fails leaves none for `apply`. A shard does its own."""
    from regfix.plan.store import discard_plan

    if not any(word in ("-h", "--help") or word.startswith("--shard") for word in words):
        with suppress(OSError):
            discard_plan(find_root(Path.cwd()))


def _interrupt(_number: int, _frame: object) -> None:
    # A second signal must not break into the undoing of a half-made patch.
    if not EVERYTHING.is_set():
        shut_down(Status.ERROR)
        raise KeyboardInterrupt


def _print_version(asked: bool) -> None:
    if asked:
        print(f"regfix {__version__}")
        raise typer.Exit


def _regfix(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Relieves register pressure in HIP, CUDA and SYCL kernels with small, measured patches."""


def _guarded(command: Callable[..., int | None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: object) -> None:
        try:
            tell("note", *recover(find_root(Path.cwd())))
            status = command(**options) or Status.OK
            sys.stdout.flush()
        except (Exception, KeyboardInterrupt, CancelledError) as error:
            if os.environ.get("REGFIX_TRACEBACK"):
                raise
            _explain(error)
            status = Status.ERROR
        sys.exit(status)

    return run


def _explain(error: BaseException) -> None:
    if isinstance(error, BrokenPipeError):
        # The reader has left, as `head` does. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    elif isinstance(error, KeyboardInterrupt | CancelledError):
        tell("error", "interrupted")
    elif isinstance(error, RegfixError | OSError):
        tell("error", str(error))
    else:
        tell("error", f"a fault in regfix itself: {error!r}; REGFIX_TRACEBACK=1 shows where")
