"""Starts the command line. Ctrl-C is taken over first, so that it ends the program quietly at any moment."""

import signal
import sys
from typing import Any

INTERRUPTED = 128 + signal.SIGINT
RETRY_SECONDS = 0.05


def main() -> None:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A job in the background ignores it.
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = _repeat_lost_interrupt
    try:
        from recblend import cli

        cli.main()
    except BaseException:
        # An extension module that is interrupted as it loads raises an error of its own, such as ImportError.
        if interrupted:
            sys.exit(INTERRUPTED)
        raise


def _repeat_lost_interrupt(unraisable: Any) -> None:
    """Python prints and drops an exception in a finaliser or a callback from C, as in imports and numba's compiler."""
    if not isinstance(unraisable.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(unraisable)
        return
    from threading import Timer

    Timer(RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()


if __name__ == "__main__":
    main()
