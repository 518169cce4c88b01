"""Forecasts of sector flow, ATFM delay and route choice."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sectorcast.client import Client
    from sectorcast.library import Forecaster
    from sectorcast.readers.flight_files import read_flights

__all__ = ["Client", "Forecaster", "read_flights"]

# ONNX Runtime sends telemetry unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Imported on first use, so that the client and `--help` do not load the numerical libraries.
_EXPORT_MODULES = {
    "Client": "sectorcast.client",
    "Forecaster": "sectorcast.library",
    "read_flights": "sectorcast.readers.flight_files",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
