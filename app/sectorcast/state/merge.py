"""The merge policy. Every interface reaches it through `TrafficState`.

1. Each field takes its value from the latest update or message that states it. Track points accumulate.
2. Of two updates with equal `known_at`, the one received later wins. A repeat of an earlier update changes nothing.
3. `clear` unsets fields, before the update's own values apply. A deletion removes the flight's updates and messages.
4. A new destination discards the route and flying time stated for the previous one.
5. Impossible times and track points are ignored and reported (see `state.corrections`).
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.flights import (
    TRACK_POINT,
    complete_flight_table,
    flatten_points,
    get_null_column,
    mask_future_observations,
    nest_points,
    take_flight_rows,
)
from sectorcast.readers.message_matching import correlate_messages, find_candidate_ids, get_untimed_rank
from sectorcast.readers.message_matching.message_flights import FieldVersions, FlightRecord
from sectorcast.state.clearing import DELETION_FIELD, flag_clearing, flag_deleted_updates, unset_cleared_fields
from sectorcast.state.corrections import Corrections, correct_times, correct_tracks
from sectorcast.utils.arrays import Bools, Floats, IdIndex, Ints, argsort_within_groups, get_null_mask, to_float_array
from sectorcast.utils.units import DAY_S

# By flight id and field name: when the field was last stated, in seconds since 1970.
FieldTimes = Mapping[str, Mapping[str, float]]


class ReceivedMessage(NamedTuple):
    message: FlightMessage
    # Minus infinity for a message that has neither a time of its own nor a time of receipt.
    known_s: float
    sequence: int


class KnownUpdates(NamedTuple):
    """All updates of some flights that were known before `as_of_s`, in any order."""

    as_of_s: float
    rows: pl.DataFrame
    # One element per row.
    sequence: Ints
    messages: Sequence[ReceivedMessage]
    # False only if no actual time or track point in `rows` is at or after `as_of_s`.
    may_observe_future: bool = True
    # True if each flight's rows are already in the order that `sort_updates` gives, without repeats.
    is_sorted: bool = False


class BaseFlights(NamedTuple):
    """Already merged flights. Updates override them field by field; messages do so unless the field is newer."""

    flights: pl.DataFrame
    # A flight without an entry has all its fields dated by its `known_at`.
    field_times: FieldTimes


class MergeResult(NamedTuple):
    flights: pl.DataFrame
    corrections: Corrections
    matched_by_messages: list[FlightRecord]


def merge_flights(updates: KnownUpdates, base: BaseFlights | None = None) -> MergeResult:
    """Merge `updates` into one row per flight, without observations from `updates.as_of_s` on."""
    updates = remove_deleted(updates)
    flights = rows = updates.rows
    sequence = updates.sequence
    if rows["id"].n_unique() < len(rows):
        if not updates.is_sorted:
            rows, sequence = sort_updates(rows, sequence)
        flights = merge_sorted_updates(rows)
    if len(flights) and updates.may_observe_future and updates.as_of_s < math.inf:
        flights = mask_future_observations(flights, updates.as_of_s)
    corrections: Corrections = {}
    flights = correct_tracks(flights, corrections)
    if base is not None:
        flights = overlay_flights(base.flights, flights)
    if flights["clear"].count():
        flights = flights.with_columns(get_null_column("clear", len(flights)))
    matched: list[FlightRecord] = []
    if updates.messages:
        candidate_ids = find_candidate_ids(flights, [received.message for received in updates.messages])
        versions = compute_field_versions(rows, sequence, candidate_ids)
        if base is not None:
            for flight_id, base_versions in _get_base_versions(base, candidate_ids).items():
                versions[flight_id] = base_versions | versions.get(flight_id, {})
        messages = _date_messages(updates.messages)
        previous_destinations = _find_previous_destinations(rows, flights)
        flights, matched = correlate_messages(flights, messages, updates.as_of_s, versions, previous_destinations)
    return MergeResult(correct_times(flights, corrections), corrections, matched)


def remove_deleted(updates: KnownUpdates) -> KnownUpdates:
    """Remove each deleted flight's updates, and the messages that matched it, up to its last deletion."""
    if not flag_clearing(updates.rows, DELETION_FIELD).any():
        return updates
    rows, sequence = sort_updates(updates.rows, updates.sequence)
    messages = updates.messages
    if messages:
        is_deletion = flag_clearing(rows, DELETION_FIELD)
        deletions = rows.filter(is_deletion)
        deleted_s_by_id = dict(zip(deletions["id"], to_float_array(deletions["known_at"]), strict=True))
        undeleted = updates._replace(rows=rows.filter(~is_deletion), sequence=sequence[~is_deletion])
        message_by_sequence = {received.sequence: received.message for received in messages}
        deleted_s_by_message = {
            message_by_sequence[message_sequence]: deleted_s_by_id[record.values["id"]]
            for record in merge_flights(undeleted).matched_by_messages
            if record.values["id"] in deleted_s_by_id
            for message_sequence in record.message_sequences
        }
        messages = [item for item in messages if not item.known_s <= deleted_s_by_message.get(item.message, math.nan)]
    is_kept = ~flag_deleted_updates(rows)
    return updates._replace(rows=rows.filter(is_kept), sequence=sequence[is_kept], messages=messages)


def sort_updates(rows: pl.DataFrame, sequence: Ints) -> tuple[pl.DataFrame, Ints]:
    """Sort `rows` by `known_at` (nulls first) and `sequence`, and keep only the first of identical dated rows."""
    known_s = np.fmax(to_float_array(rows["known_at"]), -np.inf)
    by_sequence = np.argsort(sequence, kind="stable")
    order = by_sequence[np.argsort(known_s[by_sequence], kind="stable")]
    # Only rows that share id and `known_at` can be identical, which spares comparing most routes and tracks.
    tie_keys = (rows["id"].hash().to_numpy() ^ known_s.view(np.uint64))[order]
    is_dated = np.isfinite(known_s)[order]
    sorted_keys = np.sort(tie_keys[is_dated])
    repeated_keys = sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]
    if len(repeated_keys):
        tied = np.flatnonzero(is_dated & pl.Series(tie_keys).is_in(pl.Series(repeated_keys).implode()).to_numpy())
        is_first = rows[order[tied]].select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        order = np.delete(order, tied[~is_first])
    return take_flight_rows(rows, order), sequence[order]


def merge_sorted_updates(updates: pl.DataFrame) -> pl.DataFrame:
    """Return one update per id, in which later rows win field by field and track points accumulate by time."""
    updates = _apply_clears(_discard_superseded_plans(updates))
    merged = _take_last_stated(updates)
    if updates["track"].count() == merged["track"].count():
        return merged
    offsets, points = flatten_points(updates["track"])
    flight = np.repeat(IdIndex(merged["id"])(updates["id"]), np.diff(offsets))
    time_s = to_float_array(points["time"])
    order = argsort_within_groups(flight, time_s)
    order = order[flag_current_points(flight[order], time_s[order])]
    point_counts = np.bincount(flight[order], minlength=len(merged))
    return merged.with_columns(track=nest_points(points[order], point_counts, TRACK_POINT))


def flag_current_points(flight: Ints, time_s: Floats) -> Bools:
    """Mark the track points that no other replaces. They are sorted by `flight`, `time_s` and version."""
    is_current = np.ones(len(flight), bool)
    is_current[:-1] = (np.diff(flight) != 0) | (np.diff(time_s) != 0)
    return is_current


def flag_superseded_updates(sorted_rows: pl.DataFrame) -> Bools:
    """Mark the rows that have no effect on the merge of `sorted_rows`, whichever updates are added to them.

    A row that ties with the last to state a field is kept, so that its repeats are still recognized.
    """
    stated = [column.name for column in sorted_rows.drop("id") if column.count()]
    known_at = pl.col("known_at")
    is_last = [
        pl.col(name).is_not_null() & (known_at == pl.when(pl.col(name).is_not_null()).then(known_at).max().over("id"))
        for name in stated
    ]
    is_new_destination = pl.col("ades") != pl.col("ades").forward_fill().shift().fill_null("").over("id")
    is_needed = pl.any_horizontal(
        *is_last, is_new_destination, pl.col("track", "clear").is_not_null(), known_at.is_null()
    )
    return ~sorted_rows.select(is_needed.fill_null(False)).to_series().to_numpy()


def overlay_flights(base: pl.DataFrame, overrides: pl.DataFrame) -> pl.DataFrame:
    """Combine two tables with one row per flight. `overrides` wins field by field, and its track replaces the other."""
    if base.is_empty():
        return overrides
    if overrides.is_empty():
        return base
    is_overridden = base["id"].is_in(overrides["id"].implode())
    updates = pl.concat([base.filter(is_overridden), overrides])
    merged = _take_last_stated(_apply_clears(_discard_superseded_plans(updates)))
    return pl.concat([base.filter(~is_overridden), merged], rechunk=True)


def compute_field_versions(sorted_rows: pl.DataFrame, sequence: Ints, ids: pl.Series) -> dict[str, FieldVersions]:
    """For the unique `ids` with updates, return the version of the last row that sets or clears each field."""
    if sorted_rows.is_empty() or ids.is_empty():
        return {}
    flight_index = IdIndex(ids)(sorted_rows["id"])
    selected = np.flatnonzero(flight_index >= 0)
    flight_index = flight_index[selected]
    known_s = np.fmax(to_float_array(sorted_rows["known_at"]), -np.inf)
    row_versions = list(zip(known_s[selected].tolist(), sequence[selected].tolist(), strict=True))
    versions: list[FieldVersions] = [{} for _ in range(len(ids))]
    for column in sorted_rows.drop("id", "track", "clear"):
        name = column.name
        stating_rows = np.flatnonzero((~get_null_mask(column) | flag_clearing(sorted_rows, name))[selected])
        last_row = np.full(len(ids), -1)
        np.maximum.at(last_row, flight_index[stating_rows], stating_rows)
        for index in np.flatnonzero(last_row >= 0).tolist():
            versions[index][name] = row_versions[last_row[index]]
    has_rows = np.bincount(flight_index, minlength=len(ids)) > 0
    return {flight_id: fields for flight_id, fields, keep in zip(ids, versions, has_rows, strict=True) if keep}


def order_untimed_messages(messages: Sequence[FlightMessage]) -> list[FlightMessage]:
    """Reorder one request's messages so that dating the untimed ones by their receipt does not change the result.

    They would all get the same time, and so apply in sequence. Undated, they apply by `get_untimed_rank`, and the
    longest delay stands.
    """
    timed = [message for message in messages if message.known_s is not None]
    untimed = sorted((message for message in messages if message.known_s is None), key=get_untimed_rank)
    delays = iter(sorted((m for m in untimed if m.kind == "DLA"), key=lambda message: message.new_eobt_s or 0))
    return timed + [next(delays) if message.kind == "DLA" else message for message in untimed]


def _discard_superseded_plans(updates: pl.DataFrame) -> pl.DataFrame:
    """Unset `route` and `eet_min` in the rows before each flight's last change of `ades`."""
    has_plans = updates["route"].count() or updates["eet_min"].count()
    if not has_plans or updates["ades"].count() < 2:
        return updates
    destinations = updates["id", "ades"].drop_nulls()
    flight_count = destinations["id"].n_unique()
    if flight_count == len(destinations) or flight_count == destinations.n_unique():
        return updates
    destination = pl.col("ades").forward_fill()
    change_count = (destination != destination.shift()).fill_null(False).cum_sum()
    is_current = (change_count == change_count.max()).over("id")
    return updates.with_columns(pl.when(is_current).then(name) for name in ("route", "eet_min"))


def _find_previous_destinations(updates: pl.DataFrame, flights: pl.DataFrame) -> dict[str, list[str]]:
    """By flight id, return the values of `ades` in `updates` that differ from the one in the merged `flights`."""
    replaced = updates["id", "ades"].drop_nulls().join(flights["id", "ades"], ["id", "ades"], "anti")
    return dict(replaced.group_by("id").agg(pl.col("ades").unique()).iter_rows())


def _apply_clears(updates: pl.DataFrame) -> pl.DataFrame:
    """Unset the cleared values. Each row then lists all that its flight clears, so that merging keeps them."""
    if not updates["clear"].count():
        return updates
    names = pl.col("clear").explode(empty_as_null=False).drop_nulls().unique().sort().implode().over("id")
    return unset_cleared_fields(updates).with_columns(pl.when(names.list.len() > 0).then(names))


def _take_last_stated(updates: pl.DataFrame) -> pl.DataFrame:
    stated = [column.name for column in updates.get_columns() if column.name != "id" and column.count()]
    merged = updates.group_by("id", maintain_order=True).agg(pl.col(stated).last(ignore_nulls=True))
    return complete_flight_table(merged.to_dict(), len(merged))


def _get_base_versions(base: BaseFlights, ids: pl.Series) -> dict[str, FieldVersions]:
    """The base was received before every update, so its fields lose ties."""
    rows = base.flights.filter(pl.col("id").is_in(ids.implode()))
    versions = compute_field_versions(rows, np.full(len(rows), -1), rows["id"])
    for flight_id in versions.keys() & base.field_times.keys():
        versions[flight_id] = {name: (time_s, -1) for name, time_s in base.field_times[flight_id].items()}
    return versions


def _date_messages(messages: Iterable[ReceivedMessage]) -> list[tuple[FlightMessage, int]]:
    """Give each untimed message the time of its first receipt, if it has one, and drop its repeats."""
    dated = []
    untimed = []
    for received in messages:
        if received.message.known_s is None and received.known_s > -math.inf:
            untimed.append(received)
        else:
            dated.append((received.message, received.sequence))
    seen_messages = set()
    filed_legs = set()
    first_known_s_by_leg: dict[tuple[object, ...], float] = {}
    for message, known_s, sequence in sorted(untimed, key=lambda received: (received.known_s, received.sequence)):
        if message in seen_messages:
            continue
        seen_messages.add(message)
        leg = message.callsign, message.adep, message.ades, message.departs_near_s // DAY_S
        first_known_s = first_known_s_by_leg.setdefault(leg, known_s)
        # The first plan of a leg was sent before any other message about it, however late it is received.
        is_first_plan = message.kind == "FPL" and leg not in filed_legs
        if is_first_plan:
            filed_legs.add(leg)
        dated.append((msgspec.structs.replace(message, known_s=first_known_s if is_first_plan else known_s), sequence))
    return dated
