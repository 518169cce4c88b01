"""Message correlation: applies flight-plan and slot messages to the flights that they refer to."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.flights import FLIGHT_SCHEMA, normalize_flight_table
from sectorcast.domain.packed_routes import PackedRoute, build_route_column
from sectorcast.readers.message_matching.message_flights import FieldVersions, FlightRecord
from sectorcast.readers.message_matching.message_index import FlightIndex
from sectorcast.utils.units import to_times

_PLAN_ID_PATTERN = re.compile(r"[A-Z]{2}\d{8}")
_TIME_FIELDS = ("eobt", "ctot", "atot", "aldt", "known_at")
_CODE_FIELDS = ("id", "callsign", "adep", "ades", "registration", "aircraft_type")
_SCALAR_FIELDS = (*_CODE_FIELDS, "taxi_min", "eet_min", "atfm_delay_min", "atfm_exempt", "cancelled")
_UNTIMED_RANK = {"FPL": -1, "CNL": 1, "DEP": 2, "ARR": 3}


class Correlation(NamedTuple):
    flights: pl.DataFrame
    # The flights that at least one message matched or created.
    matched: list[FlightRecord]


def apply_messages(flights: pl.DataFrame, messages: Iterable[FlightMessage], as_of_s: float = math.inf) -> pl.DataFrame:
    """Apply the messages known before `as_of_s` to `flights` (one row per flight), adding flights that match no row.

    Pass all messages in one call, in the order received: they are applied in order of their own time, and the order
    received only breaks ties. All fields of a row count as known at its `known_at`.
    """
    sequenced = [(message, sequence) for sequence, message in enumerate(messages)]
    return correlate_messages(flights, sequenced, as_of_s, {}, {}).flights


def correlate_messages(
    flights: pl.DataFrame,
    messages: Iterable[tuple[FlightMessage, int]],
    as_of_s: float,
    field_versions: Mapping[str, FieldVersions],
    previous_destinations: Mapping[str, Sequence[str]],
) -> Correlation:
    """Like `apply_messages`, with a time for each field of a row.

    `messages` pairs each message with its sequence number. `field_versions` is keyed by flight id. A message does not
    overwrite a field whose version is later than the message's own time and sequence number.
    `previous_destinations` gives, by flight id, the values of `ades` that its updates have replaced.
    """
    ordered = _sort_messages(messages, as_of_s)
    if not ordered:
        return Correlation(flights, [])
    plain_messages = [message for message, _ in ordered]
    index = FlightIndex(plain_messages)
    for record in _iter_candidates(flights, plain_messages, field_versions):
        record.previous_destinations = tuple(previous_destinations.get(record.values["id"], ()))
        index.add(record)
    matched: dict[str, FlightRecord] = {}
    for message, sequence in ordered:
        flight, shift_s = index.find_flight(message)
        observed_s = message.aldt_s or message.atot_s
        if observed_s and observed_s + shift_s >= as_of_s:
            continue
        flight = flight or _create_flight(message, index)
        if flight is None:
            continue
        if message.plan_id in flight.superseded_plan_ids:
            continue
        if message.plan_id and flight.plan_id is None:
            flight.plan_id = message.plan_id
            index.by_plan_id[message.plan_id] = flight
        if message.plan_id and not flight.is_new:
            flight.fill_leg(message)
        previous_eobt_s = flight.values.get("eobt")
        flight.apply_message(message, sequence, shift_s)
        if previous_eobt_s != flight.values.get("eobt") or message.new_callsign or message.new_adep or message.new_ades:
            index.add(flight)
        matched[flight.values["id"]] = flight
    records = list(matched.values())
    return Correlation(_write_records(flights, records) if records else flights, records)


def find_candidate_ids(flights: pl.DataFrame, messages: Sequence[FlightMessage]) -> pl.Series:
    """Return the ids of the rows of `flights` that any of `messages` could refer to."""
    return flights.lazy().filter(_build_candidate_filter(messages)).select("id").collect().to_series()


def get_untimed_rank(message: FlightMessage) -> int:
    """Sort key for messages without a time of their own: plans first, then amendments, then CNL, DEP and ARR."""
    return _UNTIMED_RANK.get(message.kind, 0)


def _sort_messages(messages: Iterable[tuple[FlightMessage, int]], as_of_s: float) -> list[tuple[FlightMessage, int]]:
    """Drop repeats and messages not yet known. Order: untimed plans, timed messages, other untimed messages."""
    first_sequence: dict[FlightMessage, int] = {}
    for message, sequence in messages:
        if message.known_s is None or message.known_s < as_of_s:
            first_sequence[message] = min(sequence, first_sequence.get(message, sequence))

    def get_sort_key(item: tuple[FlightMessage, int]) -> tuple[float, int, int]:
        message, sequence = item
        is_plan = message.kind == "FPL"
        if message.known_s is None:
            return -math.inf if is_plan else math.inf, get_untimed_rank(message), sequence
        # Every other message presupposes the plan, so among equal times the plan is applied first.
        return message.known_s, 0 if is_plan else 1, sequence

    return sorted(first_sequence.items(), key=get_sort_key)


def _build_candidate_filter(messages: Sequence[FlightMessage]) -> pl.Expr:
    callsigns = pl.Series(list({message.callsign for message in messages}), dtype=pl.String).implode()
    plan_ids = pl.Series(list({message.plan_id for message in messages}), dtype=pl.String).implode()
    # An id generated by `_create_flight` starts with the callsign.
    has_generated_id = pl.col("id").str.split("-").list.first().is_in(callsigns)
    return pl.col("id").is_in(plan_ids) | pl.col("callsign").is_in(callsigns) | has_generated_id


def _iter_candidates(
    flights: pl.DataFrame, messages: Sequence[FlightMessage], field_versions: Mapping[str, FieldVersions]
) -> Iterator[FlightRecord]:
    if flights.is_empty():
        return
    rows = flights.select(
        *_SCALAR_FIELDS,
        pl.col(_TIME_FIELDS).dt.epoch("ms") / 1000,
        # The points stay in the table; the record only notes that a route exists.
        route=pl.when(pl.col("route").is_not_null()).then(True),
        reference_s=(pl.coalesce("eobt", "aobt", "atot", "ctot", "aldt").dt.epoch("ms") / 1000).fill_null(0),
    ).filter(_build_candidate_filter(messages))
    if rows.is_empty():
        return
    names = [column.name for column in rows if column.null_count() < len(rows)]
    for row in rows.select(names).iter_rows():
        values = {name: value for name, value in zip(names, row, strict=True) if value is not None}
        reference_s = values.pop("reference_s")
        plan_id = values["id"] if _PLAN_ID_PATTERN.fullmatch(values["id"]) else None
        versions = field_versions.get(values["id"])
        if versions is None:
            versions = dict.fromkeys(values, (values.get("known_at", -math.inf), -math.inf))
        yield FlightRecord(values, reference_s, plan_id, is_new=False, row_versions=versions)


def _create_flight(message: FlightMessage, index: FlightIndex) -> FlightRecord | None:
    """Create the flight of a message that matches none. Return None if the message states no time."""
    if not (message.eobt_s or message.new_eobt_s or message.atot_s or message.aldt_s):
        return None
    departure = time.strftime("%Y%m%dT%H%M", time.gmtime(message.departs_near_s))
    flight_id = message.plan_id or f"{message.callsign}-{message.adep}-{message.ades}-{departure}"
    flight = index.by_id.get(flight_id) or FlightRecord({"id": flight_id}, 0)
    # A row with this id can exist already: a partial JSON update of the flight that this message creates.
    flight.first_reference_s = flight.first_reference_s or message.departs_near_s
    flight.fill_leg(message)
    if flight.values["ades"] != message.ades:
        flight.previous_destinations += (message.ades,)
    index.add(flight)
    return flight


def _write_records(flights: pl.DataFrame, records: list[FlightRecord]) -> pl.DataFrame:
    """Update the rows of existing flights in place and append the new flights."""
    rows = [record.values for record in records]
    dtypes = {name: FLIGHT_SCHEMA[name] for name in _SCALAR_FIELDS} | dict.fromkeys(_TIME_FIELDS, pl.Float64())
    changed = pl.DataFrame(pl.Series(name, [row.get(name) for row in rows], dtype) for name, dtype in dtypes.items())
    routes = [row.get("route") for row in rows]
    packed_routes = [route if isinstance(route, PackedRoute) else PackedRoute() for route in routes]
    changed = changed.with_columns(to_times(pl.col(_TIME_FIELDS)), build_route_column(packed_routes))
    is_new = pl.Series([record.is_new for record in records])
    is_rerouted = pl.Series([isinstance(route, PackedRoute) for route in routes])
    scalar_changes = changed.filter(~is_new).drop("route")
    route_changes = changed.filter(~is_new & is_rerouted).select("id", "route")
    for changes in (scalar_changes, route_changes):
        if not changes.is_empty():
            flights = flights.update(changes, on="id", include_nulls=True)
    return pl.concat([flights, normalize_flight_table(changed.filter(is_new))], how="diagonal")
