"""Formatting the route choice forecast and the route catalogue."""

from typing import Any

import numpy as np
import polars as pl

from sectorcast.formatters.common import build_reply_fields, encode_routes_json
from sectorcast.schemas.reference import KnownRoute, KnownRoutes
from sectorcast.schemas.route_choice import FlightRoutes, RouteOption, RoutesReply
from sectorcast.services.route_choice import RouteResult
from sectorcast.utils.arrays import compute_offsets

_DECIMALS = {"probability": 5, "length_nm": 1, "charges_eur": 2, "p_regulated": 4, "flying_min": 1, "sectors": 0}


def to_routes_reply(result: RouteResult, include_geojson: bool = False) -> RoutesReply:
    choice = result.choice
    options = _sort_options(result)
    route_indices = options["route"].to_list()
    encoded_routes = encode_routes_json(choice.routes["route"])
    columns = [
        choice.routes["id"].gather(route_indices).to_list(),
        list(map(encoded_routes.__getitem__, route_indices)),
        *(column.to_list() for column in _round_figures(options)),
        choice.routes["corridor"].gather(route_indices).to_list(),
    ]
    all_options = list(map(RouteOption, *columns, strict=True))
    offsets = compute_offsets(np.bincount(options["flight"].to_numpy(), minlength=len(result.flights))).tolist()
    options_by_flight = map(all_options.__getitem__, map(slice, offsets[:-1], offsets[1:], strict=True))
    flight_ids = result.flights["id"].to_list()
    return RoutesReply(
        flights=list(map(FlightRoutes, flight_ids, choice.p_other.round(5).tolist(), options_by_flight, strict=True)),
        geojson=to_routes_geojson(result) if include_geojson else None,
        **build_reply_fields(result.diagnostics),
    )


def to_routes_table(result: RouteResult) -> pl.DataFrame:
    """One row per flight and route, most probable first. `flight` and `route` are ids; `points` is the route."""
    options = _sort_options(result)
    routes = result.choice.routes[options["route"]]
    return pl.DataFrame(
        [
            result.flights["id"].gather(options["flight"]).alias("flight"),
            pl.Series("p_other", result.choice.p_other.round(5)[options["flight"].to_numpy()], pl.Float64),
            routes["id"].alias("route"),
            *(column.cast(pl.Float64).fill_nan(None) for column in _round_figures(options)),
            routes["corridor"],
            routes["route"].alias("points"),
        ]
    )


def to_route_flights_table(result: RouteResult) -> pl.DataFrame:
    return result.flights.select("id", pl.Series("p_other", result.choice.p_other.round(5), pl.Float64))


def to_routes_geojson(result: RouteResult) -> dict[str, Any]:
    """One feature per route, with its expected number of flights."""
    totals = result.choice.options.group_by("route").agg(
        pl.col("probability").sum().round(3).alias("expected_flights"),
        pl.col("length_nm", "charges_eur", "p_regulated").mean().round(3),
    )
    totals = totals.sort("route")
    routes = result.choice.routes[totals["route"]]
    point = pl.element().struct
    lines = routes["route"].list.eval(pl.concat_list(point.field("lon"), point.field("lat")))
    all_properties = routes.drop("route").hstack(totals.drop("route")).to_dicts()
    features = [
        {"type": "Feature", "properties": properties, "geometry": {"type": "LineString", "coordinates": line}}
        for properties, line in zip(all_properties, lines.to_list(), strict=True)
    ]
    return {"type": "FeatureCollection", "features": features}


def to_known_routes(routes: pl.DataFrame) -> KnownRoutes:
    columns = (routes[name].to_list() for name in ("id", "pair", "flights"))
    return KnownRoutes(list(map(KnownRoute, *columns, encode_routes_json(routes["route"]), strict=True)))


def _sort_options(result: RouteResult) -> pl.DataFrame:
    return result.choice.options.sort("flight", "probability", descending=[False, True], maintain_order=True)


def _round_figures(options: pl.DataFrame) -> list[pl.Series]:
    return [options[name].round(decimals) for name, decimals in _DECIMALS.items()]
