"""The types of the Python library's arguments, and their conversion to inputs of the use cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import msgspec
import polars as pl

from sectorcast.domain.navdata import Navdata
from sectorcast.readers.flight_files import FlightFile
from sectorcast.schemas.plans import SectorPlan
from sectorcast.services.inputs.dataframe_decoding import read_flight_dataframe
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.utils.errors import InputError, Rejected

if TYPE_CHECKING:
    import pandas as pd

type FilePath = str | PathLike[str]
type FilePaths = FilePath | Sequence[FilePath]
# A DataFrame in the API's field names, the result of `read_flights`, or flight files.
type Flights = pl.DataFrame | pd.DataFrame | FlightFile | FilePaths
# A datetime with a time zone, or an RFC 3339 string.
type Time = datetime | str
# Regulations, weather reports and the like, in the API's field names.
type Items = Sequence[Mapping[str, Any] | msgspec.Struct]
type Predict = Sequence[str] | Literal["all"]


class TrafficOptions(TypedDict, total=False):
    """The inputs of every method. All but the two lists of files are the HTTP API's fields."""

    # The issue time. Defaults to now. Nothing observed from then on is used.
    as_of: Time | None
    regulations: Items
    weather: Items
    radar: Items
    measures: Items
    messages: Sequence[str]
    message_files: FilePaths | None
    radar_files: FilePaths | None


class MeasureOptions(TrafficOptions, total=False):
    """Also the arguments of `Forecaster.forecast_flow` that define the hotspots."""

    horizon_min: int
    start: Time | None
    history: Mapping[str, Sequence[float | None]] | None
    alert_probability: float
    plan: Mapping[str, Any] | SectorPlan | None


@dataclass(frozen=True)
class LoadedFlights:
    updates: pl.DataFrame
    warnings: list[str]
    rejected: list[Rejected] = field(default_factory=list)
    # The `id` and `index` of each valid row of the caller's DataFrame.
    rows: pl.DataFrame = field(default_factory=partial(pl.DataFrame, schema=["id", "index"]))


def load_flights(flights: Flights, navdata: Navdata, load_updates: Callable[..., pl.DataFrame]) -> LoadedFlights:
    """`load_updates(paths, warnings=...)` reads flight files."""
    if isinstance(flights, FlightFile):
        return LoadedFlights(flights.updates, [*map(str, flights.dropped), *flights.notes])
    if isinstance(flights, str | PathLike | Sequence):
        if isinstance(flights, Sequence) and not all(isinstance(path, str | PathLike) for path in flights):
            raise InputError(f"expected a DataFrame or file paths, got {flights[:1]!r:.80}", "flights")
        warnings: list[str] = []
        return LoadedFlights(load_updates(to_paths(flights), warnings=warnings), warnings)
    valid = read_flight_dataframe(flights, navdata)
    rows = valid.table.select("id", pl.Series("index", valid.indices))
    return LoadedFlights(valid.table, valid.warnings, valid.rejected, rows)


def convert_argument[Value](value: object, value_type: type[Value], field: str | None = None) -> Value:
    return decode_json(msgspec.json.encode(value, enc_hook=_encode_extension_type), value_type, field)


def _encode_extension_type(value: Any) -> object:
    """Encode pandas timestamps, NumPy values, and pandas or polars Series."""
    for method_name in ("isoformat", "tolist", "to_list"):
        if hasattr(value, method_name):
            return getattr(value, method_name)()
    raise TypeError(f"cannot encode {type(value).__name__} as JSON: {value!r:.80}")


def to_path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def to_paths(paths: FilePaths | None) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths or ()))
