"""The `ebci` command."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from threading import current_thread, main_thread

from ebci._cli.arguments import parse
from ebci._cli.messages import describe
from ebci._utils.extras import needs

FAILED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments, output = sys.argv[1:] if arguments is None else arguments, "standard output"
    try:
        with ExitStack() as stack:
            _unwind_on_signals(stack)
            output = (options := parse(arguments)).output or output
            with needs("cli", "The command line"), _WithoutPandas():
                from ebci._cli.commands import run
            status, text = 0, run(options)
    except KeyboardInterrupt:
        status, text = INTERRUPTED, "ebci: interrupted"
    except BrokenPipeError:
        return PIPE_CLOSED
    except Exception as error:
        if os.environ.get("EBCI_TRACEBACK"):
            raise
        lines = describe(error, arguments, output).splitlines()
        status, text = FAILED, " ".join(["ebci: error:", *lines])
    # Names and cells from the file must not reach the terminal as control codes.
    text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    if text and sys.stderr is not None:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)
    return status


class _WithoutPandas:
    """pyarrow tries once to import pandas, which takes longer than the work on a small file."""

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _unwind_on_signals(stack: ExitStack) -> None:
    """Have a request to stop unwind the stack, which removes any unfinished file."""
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) is signal.SIG_DFL and current_thread() is main_thread():
            signal.signal(number, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, number, signal.SIG_DFL)
