"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys
import warnings

import typer

from recblend.cli import answer, backup, demo, evaluate, inspect, retrain, serve, train, tune, upgrade
from recblend.cli.compile import compile_kernels
from recblend.cli.console import compile_notice, complain, flushed_output, show_warning
from recblend.errors import RecblendError

USER_MISTAKE = 2

app = typer.Typer(
    help="A hybrid recommender: give it a log of ratings, clicks or purchases, and a catalogue.",
    epilog="Start with: recblend demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
app.command()(demo.demo)
app.command()(train.train)
app.command()(answer.recommend)
app.command()(answer.audience)
app.command()(answer.predict)
app.command()(answer.similar)
app.command()(evaluate.evaluate)
app.command()(tune.tune)
app.command()(inspect.inspect)
app.command()(serve.serve)
app.command()(backup.backup)
app.command()(retrain.retrain)
app.command()(retrain.promote)
app.command()(retrain.rollback)
app.command()(retrain.versions)
app.command()(upgrade.upgrade)
app.command("compile")(compile_kernels)


def _print_version(asked: bool) -> None:
    if asked:
        from recblend import __version__

        print(f"recblend {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    # Searching numba's and Polars' many objects for garbage takes a tenth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A title may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            with flushed_output(), compile_notice():
                app(arguments, prog_name="recblend")
        except RecblendError as error:
            complain(str(error))
            sys.exit(USER_MISTAKE)
        except MemoryError:
            complain("Out of memory. Try a smaller model, or fewer users at a time.")
            sys.exit(1)
        except OSError as error:  # such as a full disk behind standard output
            complain(str(error))
            sys.exit(1)
