"""The results that `Forecaster` returns: polars DataFrames in the API's names, with their diagnostics."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
import polars as pl

from sectorcast.formatters.common import sort_rejections
from sectorcast.schemas.common import ModelUsed, QueueCost
from sectorcast.schemas.counts import CountsReply
from sectorcast.schemas.delay import DelayReply
from sectorcast.schemas.flow import FlowReply, WeatherUsed
from sectorcast.schemas.measures import EvaluateReply, Outcome, ProposeReply
from sectorcast.schemas.plans import SectorPlan
from sectorcast.schemas.reroutes import ReroutesReply
from sectorcast.schemas.route_choice import RoutesReply
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.utils.units import to_datetime

_REJECTED_SCHEMA = pl.Schema({"index": pl.Int64(), "id": pl.String(), "reason": pl.String(), "input": pl.String()})


@dataclass(frozen=True, kw_only=True)
class Tables[ReplyType]:
    as_of: datetime
    model: ModelUsed | None
    # Item counts by input and source.
    inputs: dict[str, dict[str, int]]
    # Includes the rows that were dropped from files.
    warnings: list[str]
    # `index`, `id`, `reason` and `input` of each unusable item. `index` is null for a flight from a file.
    rejected: pl.DataFrame
    # Builds the same result as the HTTP API's reply.
    to_reply: Callable[[], ReplyType] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class CountsTables(Tables[CountsReply]):
    # One row per sector and time.
    sectors: pl.DataFrame


@dataclass(frozen=True, kw_only=True)
class FlowTables(Tables[FlowReply]):
    # One row per sector and bin.
    sectors: pl.DataFrame
    hotspots: pl.DataFrame
    # One row per airport with a capacity, movement and bin.
    airports: pl.DataFrame
    airport_hotspots: pl.DataFrame
    weather: WeatherUsed
    queue: QueueCost | None


@dataclass(frozen=True, kw_only=True)
class DelayTables(Tables[DelayReply]):
    flights: pl.DataFrame
    # One row per airport pair and off-block hour.
    edges: pl.DataFrame
    queue: QueueCost | None


@dataclass(frozen=True, kw_only=True)
class RouteTables(Tables[RoutesReply]):
    # One row per flight: `id`, and `p_other`, the probability of a route that is not listed.
    flights: pl.DataFrame
    # One row per flight and route.
    routes: pl.DataFrame
    geojson: dict[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class EvaluationTables[ReplyType = EvaluateReply](Tables[ReplyType]):
    before: Outcome
    after: Outcome
    # The excess before and after, per hotspot and per affected sector.
    hotspots: pl.DataFrame
    sectors: pl.DataFrame
    queue: QueueCost | None
    # The flight updates that carry out the measures.
    updates: pl.DataFrame


@dataclass(frozen=True, kw_only=True)
class ProposalTables(EvaluationTables[ProposeReply]):
    summary: str
    # One row per regulation. `to_reply().regulations` has them as the API takes them.
    regulations: pl.DataFrame
    # One row per flight. `to_dicts()` gives them as the API takes them.
    measures: pl.DataFrame
    # For the kind `configuration`.
    plan: SectorPlan | None


@dataclass(frozen=True, kw_only=True)
class RerouteTables(Tables[ReroutesReply]):
    # The flight's current route, as one row with the columns of `routes`.
    current: pl.DataFrame
    # One row per route that stays out of what is avoided, in order of landing time.
    routes: pl.DataFrame


def build_table_fields(diagnostics: Diagnostics, file_warnings: list[str], flight_rows: pl.DataFrame) -> dict[str, Any]:
    """The diagnostic fields of `Tables`. `flight_rows` has the `id` and `index` of the caller's DataFrame rows."""
    rows = list(map(msgspec.structs.astuple, sort_rejections(diagnostics.rejected)))
    if diagnostics.skipped_flights:
        indices_by_id = dict(flight_rows.select("id", "index").iter_rows())
        for flight_id, reason in diagnostics.skipped_flights.items():
            rows.append((indices_by_id.get(flight_id), flight_id, reason, "flights"))
    rejected = pl.DataFrame(rows, _REJECTED_SCHEMA, orient="row")
    return {
        "as_of": to_datetime(diagnostics.as_of_s),
        "model": diagnostics.model,
        "inputs": diagnostics.input_counts,
        "warnings": file_warnings + diagnostics.warnings,
        "rejected": rejected.sort("input", "index", nulls_last=True, maintain_order=True),
    }
