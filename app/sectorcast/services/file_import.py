"""Reading uploaded flight files into the flights of a request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sectorcast.readers.common.compression import MemoryFile
from sectorcast.readers.common.headers import parse_column_mapping
from sectorcast.readers.flight_files import FlightFile, read_flights
from sectorcast.schemas.files import FileOptions, ReadOptions
from sectorcast.services.inputs.decoding import check_item_count
from sectorcast.services.inputs.resolve import get_default_time_filter
from sectorcast.state.freshness import choose_default_as_of_s
from sectorcast.state.update_log import UpdateLog, get_reference_times_s
from sectorcast.utils.errors import ChoiceError, TooLargeError
from sectorcast.utils.units import parse_time_s


@dataclass(frozen=True)
class ImportedFlights:
    file: FlightFile
    flight_count: int
    first_reference_time_s: float
    last_reference_time_s: float
    as_of_s: float
    # The flights relevant to a forecast at `as_of_s`, as known then.
    flights: pl.DataFrame


def import_flight_files(
    files: Sequence[MemoryFile], options: FileOptions, now_s: float, limit_mb: int
) -> ImportedFlights:
    file = read_uploaded_files(files, options, limit_mb)
    update_log = UpdateLog(file.updates)
    times_s = get_reference_times_s(update_log.final_flights)
    times_s = times_s[~np.isnan(times_s)]
    if not len(times_s):
        raise ChoiceError("no flight has a time; add an `eobt` column, or map one", "column", file.columns)
    as_of_s = parse_time_s(options.as_of, "as_of") if options.as_of else choose_default_as_of_s(times_s, now_s)
    time_filter = get_default_time_filter(as_of_s)
    flights = update_log.flights_at(as_of_s, time_filter.min_reference_time_s, time_filter.max_reference_time_s)
    # A flight that has only a track has no time until that track starts.
    flights = flights.filter(~np.isnan(get_reference_times_s(flights)))
    check_item_count(len(flights), "flights")
    flight_count = len(update_log.final_flights)
    return ImportedFlights(file, flight_count, float(times_s.min()), float(times_s.max()), as_of_s, flights)


def read_uploaded_files(files: Sequence[MemoryFile], options: ReadOptions, limit_mb: int) -> FlightFile:
    """Read the files as one. `limit_mb` bounds each decompressed file, and the flights of all files before the last."""
    columns = parse_column_mapping(options.column)
    results: list[FlightFile] = []
    for file in files:
        if sum(result.updates.estimated_size("mb") for result in results) > limit_mb:
            raise TooLargeError(f"the flights of the earlier files take more than {limit_mb} MB", file.name)
        results.append(
            read_flights(
                file, options.format, options.zone, options.day_first, limit_mb, columns=columns, sheet=options.sheet
            )
        )
    return results[0] if len(results) == 1 else _merge_files([file.name for file in files], results)


def _merge_files(names: Sequence[str], files: Sequence[FlightFile]) -> FlightFile:
    named_files = list(zip(names, files, strict=True))
    return FlightFile(
        pl.concat([file.updates for file in files], rechunk=True),
        ", ".join(dict.fromkeys(file.format for file in files)),
        sum(file.rows_read for file in files),
        [replace(group, reason=f"{name}: {group.reason}") for name, file in named_files for group in file.dropped],
        [f"{name}: {note}" for name, file in named_files for note in file.notes],
        list(dict.fromkeys(column for file in files for column in file.columns)),
    )
