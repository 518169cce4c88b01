"""What the lightweight entry points load at run time. The layers are checked by `lint-imports`."""

import subprocess
import sys

import pytest

import sectorcast

HEAVY_MODULES = {"fastapi", "numba", "numpy", "onnxruntime", "polars", "pydantic", "sqlalchemy", "torch"}


def list_loaded_modules(statement):
    script = f"import sys; {statement}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


@pytest.mark.parametrize(
    "statement", ["import sectorcast.client", "from sectorcast import Client", "import sectorcast.cli.main"]
)
def test_the_client_and_the_command_line_load_no_heavy_library(statement):
    assert list_loaded_modules(statement) & HEAVY_MODULES == set()


def test_the_library_loads_no_server_or_database():
    modules = list_loaded_modules("from sectorcast import Forecaster")
    assert modules & {"fastapi", "pandas", "polars", "sqlalchemy", "torch", "typer"} == {"polars"}


def test_an_unknown_export_raises_attribute_error():
    with pytest.raises(AttributeError, match="'Forecast'"):
        sectorcast.Forecast  # noqa: B018
