"""Storing flights, regulations, weather, messages and radar. Each function commits before it returns."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from sectorcast.domain.airport_weather import WeatherReport
from sectorcast.domain.radar import NO_COVERAGE, RadarFrame
from sectorcast.domain.regulations import Regulation
from sectorcast.readers.common.compression import MemoryFile
from sectorcast.readers.faa.advisories import Advisory, read_advisory
from sectorcast.readers.messages import read_messages
from sectorcast.readers.messages.splitter import split_messages
from sectorcast.schemas.files import StoredFileOptions
from sectorcast.schemas.radar import FrameSummary
from sectorcast.schemas.traffic import MessageOptions, Receipt
from sectorcast.services.container import ServiceContainer
from sectorcast.services.file_import import read_uploaded_files
from sectorcast.services.inputs.decoding import DecodedItems
from sectorcast.services.inputs.flight_decoding import DecodedFlights
from sectorcast.services.inputs.inline import build_weather_table
from sectorcast.services.reference_data import validate_with_stored_navdata
from sectorcast.state.updates import MAX_CLOCK_SKEW_S
from sectorcast.utils.arrays import to_float_array
from sectorcast.utils.errors import InputError, Rejected, TooLargeError
from sectorcast.utils.units import MINUTE_S, TIME, parse_time_s, to_datetime

MAX_FILE_UPDATES = 1_000_000
_AHEAD = f"more than {MAX_CLOCK_SKEW_S / MINUTE_S:.0f} minutes after the time of receipt"
_KNOWN_AHEAD_REASON = f"known_at: {_AHEAD}"


def store_flights(services: ServiceContainer, decoded: DecodedFlights) -> Receipt:
    is_ahead = to_float_array(decoded.table["known_at"]) > _get_max_known_s()
    errors = dict.fromkeys(np.flatnonzero(is_ahead).tolist(), _KNOWN_AHEAD_REASON) | decoded.errors
    flights = validate_with_stored_navdata(services.reference, replace(decoded, errors=errors), allow_repeated_ids=True)
    received_s, errors = services.traffic.add_flights(flights.table)
    refused = [Rejected(int(flights.indices[row]), flights.table["id"][row], reason) for row, reason in errors.items()]
    stored_count = len(flights.table) - len(errors)
    return Receipt(to_datetime(received_s), stored_count, flights.warnings, _sort_by_index(flights.rejected + refused))


def store_flight_files(services: ServiceContainer, files: list[MemoryFile], options: StoredFileOptions) -> Receipt:
    """Rows that the reader drops are reported as warnings. The index of a rejection counts the updates read."""
    file = read_uploaded_files(files, options, services.settings.max_body_mb)
    updates = file.updates
    if len(updates) > MAX_FILE_UPDATES:
        raise TooLargeError(f"got {len(updates):,} updates, more than {MAX_FILE_UPDATES:,}; split the file", "file")
    warnings = [*map(str, file.dropped), *file.notes]
    if options.known_at is not None:
        known_at = pl.lit(to_datetime(_parse_known_s(options.known_at)), TIME)
        updates = updates.with_columns(pl.col("known_at").fill_null(known_at))
    elif undated_count := updates["known_at"].null_count():
        warnings.append(
            f"{undated_count:,} update(s) have no known_at and are known from now on; "
            "to see them at an earlier as_of, set the parameter known_at"
        )
    return store_flights(services, DecodedFlights(updates, np.arange(len(updates)), warnings=warnings))


def store_regulations(services: ServiceContainer, regulations: DecodedItems[Regulation]) -> Receipt:
    regulations = _reject_known_ahead(regulations, "regulations")
    received_s = services.traffic.add_regulations(regulations.items)
    return Receipt(to_datetime(received_s), len(regulations.items), [], _sort_by_index(regulations.rejected))


def store_weather(services: ServiceContainer, reports: DecodedItems[WeatherReport], as_of_s: float) -> Receipt:
    """`as_of_s` supplies the month that a METAR or TAF omits."""
    weather, rejected = build_weather_table(_reject_known_ahead(reports, "weather"), as_of_s)
    received_s = services.traffic.add_weather(weather)
    return Receipt(to_datetime(received_s), len(weather), [], _sort_by_index(rejected))


def store_messages(services: ServiceContainer, text: str, options: MessageOptions) -> Receipt:
    known_s = None if options.known_at is None else _parse_known_s(options.known_at)
    as_of_s = known_s if known_s and options.as_of is None else services.resolve_as_of_s(options.as_of)
    earlier_regulations = services.traffic.open_view(as_of_s).get_regulations()
    # The parameter `known_at` replaces the messages' own times.
    max_known_s = _get_max_known_s() if known_s is None else math.inf
    navdata = services.reference.get_navdata()
    messages = read_messages(text, as_of_s, options.airspace, earlier_regulations, navdata, max_known_s)
    advisories = _read_advisories(text, as_of_s, options.airspace) if messages.regulations else []
    advisories = [advisory for advisory in advisories if _get_known_s(advisory.regulation) <= max_known_s]
    received_s = services.traffic.add_messages(messages, advisories, earlier_regulations, known_s)
    stored_count = sum(messages.counts.values())
    return Receipt(
        to_datetime(received_s), stored_count, list(messages.notes), list(messages.rejected), messages.counts
    )


def store_radar(services: ServiceContainer, frames: list[RadarFrame]) -> list[FrameSummary]:
    services.traffic.radar.add(frames)
    summaries = []
    for frame in frames:
        row_count, column_count = frame.grid.shape
        coverage = round(float((frame.reflectivity != NO_COVERAGE).mean()), 4)
        summaries.append(FrameSummary(to_datetime(frame.time_s), row_count, column_count, coverage))
    return summaries


def _get_max_known_s() -> float:
    return time.time() + MAX_CLOCK_SKEW_S


def _get_known_s(item: Regulation | WeatherReport | None) -> float:
    return item.known_at.timestamp() if item and item.known_at else -math.inf


def _parse_known_s(text: str) -> float:
    known_s = parse_time_s(text, "known_at")
    if known_s > _get_max_known_s():
        raise InputError(f"{text} is {_AHEAD}", "known_at")
    return known_s


def _reject_known_ahead[Item: (Regulation, WeatherReport)](
    decoded: DecodedItems[Item], field: str
) -> DecodedItems[Item]:
    """Such an item would override its own corrections once its time came."""
    max_known_s = _get_max_known_s()
    accepted: DecodedItems[Item] = DecodedItems(rejected=list(decoded.rejected))
    for item, index in zip(decoded.items, decoded.indices, strict=True):
        if _get_known_s(item) > max_known_s:
            accepted.rejected.append(Rejected(index, getattr(item, "id", None), _KNOWN_AHEAD_REASON, field))
        else:
            accepted.items.append(item)
            accepted.indices.append(index)
    return accepted


def _read_advisories(text: str, as_of_s: float, airspace: str | None) -> list[Advisory]:
    """The advisories as issued, with no revision applied. `read_messages` has reported the invalid ones."""
    advisories = []
    for item in split_messages(text):
        if item.kind == "advisory":
            with suppress(InputError):
                advisories.append(read_advisory(item.text, as_of_s, airspace))
    return advisories


def _sort_by_index(rejected: Iterable[Rejected]) -> list[Rejected]:
    return sorted(rejected, key=lambda item: item.index)
