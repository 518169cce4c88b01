"""The `sectorcast` command."""

import atexit
import gc
import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from sectorcast.cli import count, forecast, models, serve
from sectorcast.cli.output import enable_file_log
from sectorcast.utils.errors import SectorcastError
from sectorcast.utils.terminal_text import escape_control_characters

GC_THRESHOLD = 200_000
_TRAINING_PACKAGES = {
    "cryptography", "dask", "distributed", "esda", "jinja2", "joblib", "libpysal", "lightgbm", "onnx",
    "onnxmltools", "onnxscript", "optuna", "sklearn", "spreg", "threadpoolctl", "tomli_w", "torch",
}  # fmt: skip

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("serve")(serve.run_server)
app.command("count")(count.count_flights)
app.command("propose")(forecast.propose_measures)
app.add_typer(forecast.app, name="forecast")
app.add_typer(models.app, name="models")
for command in entry_points(group="sectorcast.commands"):
    if isinstance(loaded := command.load(), typer.Typer):
        app.add_typer(loaded, name=command.name)
    else:
        app.command(command.name)(loaded)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(version("sectorcast"))
        raise typer.Exit


@app.callback()
def _initialize_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Forecasts of sector flow, ATFM delay and route choice."""
    enable_file_log()


def main() -> None:
    # Imports create many objects and no garbage, so collecting during them or at exit would only slow a short command.
    if sys.argv[1:2] in (["count"], ["forecast"]):
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)
    try:
        app()
    except SectorcastError as error:
        sys.exit("\n".join(map(escape_control_characters, f"Error: {error}".split("\n"))))
    except ImportError as error:
        if error.name in _TRAINING_PACKAGES:
            sys.exit(f"Error: this command needs {error.name}. In the checkout, run: pip install '.[train]'")
        raise
