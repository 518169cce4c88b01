"""Alternative routes for one flight, with their delay, distance, charges and regulations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl
import shapely

from sectorcast.domain.aircraft import get_aircraft_performance
from sectorcast.domain.airports import UNKNOWN_AIRPORT
from sectorcast.domain.airspace import Airspace, Sector, parse_airspace
from sectorcast.domain.charging import Charging
from sectorcast.engine.atfm.flight_times import find_airborne_flights
from sectorcast.engine.measures.flight_changes import replace_routes
from sectorcast.engine.routes.charges import compute_path_charges_eur
from sectorcast.engine.routes.detours import Obstacle
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.regulation_impact import build_regulation_warnings
from sectorcast.forecast.route_choice.reroutes import DETOUR, get_own_routes, list_detours, list_known_routes
from sectorcast.forecast.route_choice.route_delays import compute_route_delays
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.reroutes import Avoided, ReroutesRequest
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.forecast_context import build_forecast_context
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.resolve import get_default_time_filter, resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.services.route_choice import build_request_catalogue
from sectorcast.utils.arrays import coalesce_nan, to_float_array
from sectorcast.utils.cache import Cache, build_cache_key
from sectorcast.utils.errors import InputError, NotFoundError
from sectorcast.utils.units import MINUTE_S

CURRENT = "current"
# Without `avoid`, detours go round each of at most this many regulated sectors, and round all of them.
MAX_REGULATED_SECTORS = 8
# A known route whose length is this close to the current one's is taken to be the current route.
SAME_LENGTH_NM = 0.01


@dataclass(frozen=True)
class RerouteQuery:
    flight_id: str
    avoid: Sequence[Avoided] = ()
    airspace: str | None = None

    @classmethod
    def from_request(cls, request: ReroutesRequest) -> RerouteQuery:
        flight_id = request.flight if isinstance(request.flight, str) else request.flight.get("id")
        if not isinstance(flight_id, str):
            raise InputError(f"expected a string, got {flight_id!r:.40}", "flight.id")
        return cls(flight_id, request.avoid if isinstance(request.avoid, list) else [request.avoid], request.airspace)


@dataclass(frozen=True)
class RerouteResult:
    flight_id: str
    # Both have the fields of `Reroute` as columns.
    current: pl.DataFrame
    routes: pl.DataFrame
    diagnostics: Diagnostics


def add_flight_to_inline_flights(request: ReroutesRequest) -> ReroutesRequest:
    """Return `request` with its `flight` at the end of `flights`, unless that is only an id."""
    if isinstance(request.flight, str):
        return request
    flights = decode_json(request.flights, list[msgspec.Raw], "flights")
    return msgspec.structs.replace(request, flights=msgspec.Raw(msgspec.json.encode([*flights, request.flight])))


def get_reroutes(
    query: RerouteQuery, source: TrafficSource, bundle: Bundle, cache: Cache, inline: InlineInputs
) -> RerouteResult:
    inputs = resolve_inputs(source, inline, get_default_time_filter(source.as_of_s))
    diagnostics = inputs.diagnostics
    context = build_forecast_context(inputs, source, bundle, cache)
    row = _find_flight_row(context, query.flight_id, diagnostics)
    flight = context.flights[[row]]
    airspace = inputs.reference.get_airspace(query.airspace) if query.airspace else None
    avoided = [_resolve_avoided(item, airspace, context, f"avoid[{index}]") for index, item in enumerate(query.avoid)]
    groups = [avoided] if avoided else _list_regulated_sector_groups(context, row)
    detours = list_detours(flight[[0] * len(groups)], [_build_obstacle(group, flight) for group in groups])
    detours = detours.unique("route", maintain_order=True).with_columns(
        id=pl.format(f"{DETOUR}-{{}}", pl.row_index() + 1)
    )
    catalogue = build_request_catalogue(flight, inputs, source.get_route_observations())
    options = pl.concat([list_known_routes(flight, catalogue), detours])

    # A flight that files another route loses its slot.
    unslotted = flight.with_columns(pl.when(False).then(pl.col("ctot", "atfm_delay_min")))
    variants = pl.concat([flight, replace_routes(unslotted[[0] * len(options)], options["route"])])
    routes = pl.concat([pl.DataFrame({"id": CURRENT, "route": get_own_routes(flight)}), options["id", "route"]])
    routes = routes.hstack(_compute_costs(context, row, variants, inputs.reference.charging))
    is_listed = (routes["extra_nm"].abs() > SAME_LENGTH_NM).to_numpy() | (np.arange(len(routes)) == 0)
    if avoided:
        is_listed[_find_entering_routes(avoided, variants)] = False
    routes = routes.with_columns(pl.col("delay_min", "length_nm", "extra_nm", "flying_min", "extra_min").round(1) + 0.0)
    listed = routes.filter(is_listed).sort(pl.col("delay_min") + pl.col("extra_min"), "extra_nm", maintain_order=True)

    diagnostics.warnings += build_regulation_warnings(context)
    if listed.is_empty():
        diagnostics.warnings.append("no route stays out of `avoid`: it may contain or surround one of the airports")
    if inputs.reference.charging is None:
        diagnostics.warnings.append("no charging zones and unit rates are stored: charges are unknown")
    return RerouteResult(query.flight_id, routes[:1], listed, diagnostics)


def _find_flight_row(context: ForecastContext, flight_id: str, diagnostics: Diagnostics) -> int:
    row = context.flights["id"].index_of(flight_id)
    if row is None:
        if reasons := [item.reason for item in diagnostics.rejected if (item.input, item.id) == ("flights", flight_id)]:
            raise InputError(f"{flight_id!r} is rejected: {reasons[0]}", "flight")
        raise NotFoundError(f"no flight of the next 24 hours has the id {flight_id!r}, or it is cancelled", "flight")
    trajectories = context.trajectories
    if find_airborne_flights(context.flights, trajectories, context.as_of_s)[row]:
        raise InputError(f"{flight_id!r} has taken off, so it cannot file another route", "flight")
    if UNKNOWN_AIRPORT in (trajectories.adep[row], trajectories.ades[row]):
        raise InputError(f"{flight_id!r} needs a known airport as adep and as ades", "flight")
    return row


def _resolve_avoided(item: Avoided, airspace: Airspace | None, context: ForecastContext, field: str) -> Sector:
    if not isinstance(item, str):
        return _parse_area(item, field)
    if airspace and item in airspace.index_by_id:
        return airspace.sectors[airspace.index_by_id[item]]
    if sector := _find_regulated_sector(context, item):
        return sector
    raise InputError(f"{item!r} is neither a sector of `airspace` nor an active regulation on a sector", field)


def _parse_area(geojson: dict[str, Any], field: str) -> Sector:
    feature = geojson if geojson.get("type") == "Feature" else {"geometry": geojson}
    properties = feature.get("properties")
    levels = properties if isinstance(properties, dict) else {}
    try:
        return parse_airspace({"features": [feature | {"properties": levels | {"id": field}}]}).sectors[0]
    except InputError as error:
        raise type(error)(str(error).rpartition(f"{field!r}: ")[2], field) from None


def _find_regulated_sector(context: ForecastContext, regulation_id: str) -> Sector | None:
    location = next((item.location for item in context.snapshot.active_regulations if item.id == regulation_id), None)
    airspace = context.airspaces.get(location.airspace) if location and location.airspace else None
    if location and airspace and location.sector in airspace.index_by_id:
        return airspace.sectors[airspace.index_by_id[location.sector]]
    return None


def _list_regulated_sector_groups(context: ForecastContext, row: int) -> list[list[Sector]]:
    [regulation_ids] = compute_route_delays(context, row, context.flights[[row]]).regulations
    sectors = [sector for item in regulation_ids if (sector := _find_regulated_sector(context, item))]
    groups = [[sector] for sector in sectors[:MAX_REGULATED_SECTORS]]
    return [*groups, sectors] if len(sectors) > 1 else groups


def _build_obstacle(sectors: Sequence[Sector], flight: pl.DataFrame) -> Obstacle:
    """Prisms above the flight's highest level, or over one of its airports, cannot be flown round and are omitted."""
    trajectories = build_trajectories(flight)
    paths = trajectories.remaining.paths
    highest_fl = np.fmax.reduce(paths.fl, initial=trajectories.remaining.cruise_fl[0])
    footprints = [
        prism.footprint
        for sector in sectors
        for prism in sector.prisms
        if prism.floor_fl <= highest_fl
        and not shapely.intersects_xy(prism.footprint, paths.lon[[0, -1]], paths.lat[[0, -1]]).any()
    ]
    return Obstacle(shapely.union_all(footprints))


def _find_entering_routes(sectors: Sequence[Sector], variants: pl.DataFrame) -> np.ndarray:
    prisms = [(prism.footprint.wkb, prism.floor_fl, prism.ceiling_fl) for sector in sectors for prism in sector.prisms]
    volume = Sector("avoid", tuple(prism for sector in sectors for prism in sector.prisms))
    airspace = Airspace(build_cache_key("avoid", 1, *prisms), (volume,))
    return compute_sector_profile(airspace, build_trajectories(variants)).flight


def _compute_costs(
    context: ForecastContext, row: int, variants: pl.DataFrame, charging: Charging | None
) -> pl.DataFrame:
    """The first of `variants` is the current route."""
    trajectories = build_trajectories(variants)
    delays = compute_route_delays(context, row, variants)
    flying_min = trajectories.planned_flight_time_s / MINUTE_S
    charges_eur = np.full(len(variants), np.nan)
    if charging:
        usual_mtow_t = get_aircraft_performance(variants["aircraft_type"]).mtow_t
        mtow_t = coalesce_nan(to_float_array(variants["mtow_t"]), usual_mtow_t)
        charges_eur = compute_path_charges_eur(charging, trajectories.remaining.paths, trajectories.takeoff_s, mtow_t)
    columns = {
        "delay_min": delays.delay_s / MINUTE_S,
        "length_nm": trajectories.planned_nm,
        "extra_nm": trajectories.planned_nm - trajectories.planned_nm[0],
        "flying_min": flying_min,
        "extra_min": flying_min - flying_min[0],
        "charges_eur": charges_eur.round(2),
        "extra_eur": (charges_eur - charges_eur[0]).round(2) + 0.0,
        "regulations": pl.Series(delays.regulations, dtype=pl.List(pl.String)),
        "regulation": pl.Series(delays.most_penalising, dtype=pl.String),
    }
    return pl.DataFrame(columns, nan_to_null=True)
