"""Analysis of one city pair: its flights and routes, and the forecast route shares beside the observed ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sectorcast.domain.aircraft import get_aircraft_performance
from sectorcast.domain.charging import Charging
from sectorcast.domain.flights import normalize_flight_table
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.engine.routes.charges import compute_chargeable_distances, compute_path_charges_eur
from sectorcast.engine.routes.lateral_offsets import find_turning_points
from sectorcast.engine.routes.observations import MIN_TRACKED_FRACTION, RouteObservations, extract_route_observations
from sectorcast.engine.trajectory.polylines import Polylines, build_route_polylines, build_track_polylines
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.forecast.route_choice.features import RouteConditions
from sectorcast.forecast.route_choice.predict import choose_routes
from sectorcast.inference.bundle import Bundle
from sectorcast.state.merge import overlay_flights
from sectorcast.state.update_log import get_reference_times_s
from sectorcast.utils.arrays import Bools, Floats, Ints, coalesce_nan, to_float_array
from sectorcast.utils.units import DAY_S, MINUTE_S, to_times

MAX_FLIGHTS = 1_000
# The newest flights, whose routes are forecast from the older ones. The route choice paper also holds out 30%.
HELD_OUT_FRACTION = 0.3


@dataclass(frozen=True)
class RouteAnalysis:
    """`flights` and `routes` each have a `path` of [lon, lat]. The last row of `routes`, with no id, is "other"."""

    flights: pl.DataFrame
    routes: pl.DataFrame
    held_out_count: int
    # Per charging zone, the number of routes that cross it.
    zone_route_counts: Ints


def list_busiest_pairs(snapshot: TrafficSnapshot, catalogue: Catalogue, history: RouteObservations) -> pl.DataFrame:
    """Return `adep`, `ades` and the number of `flights` with an observed route, in decreasing order of that number."""
    past_flights = snapshot.flights.filter(get_reference_times_s(snapshot.flights) < snapshot.as_of_s)
    observed = (
        choices.filter(to_float_array(choices["known_at"]) < snapshot.as_of_s)
        .join(unique_paths, "way")
        .select("id", "adep", "ades")
        for unique_paths, choices in (
            (catalogue.unique_paths, catalogue.choices),
            history,
            extract_route_observations(past_flights),
        )
    )
    counts = pl.concat(observed).unique("id").group_by("adep", "ades").len("flights")
    return counts.sort("flights", "adep", "ades", descending=[True, False, False])


def analyze_routes(
    pair: str,
    snapshot: TrafficSnapshot,
    catalogue: Catalogue,
    bundle: Bundle,
    charging: Charging | None,
    trial_charging: Charging | None,
) -> RouteAnalysis | None:
    """Return None if `pair` has no flights. `trial_charging` has the what-if rates, which also price the flights."""
    unique_paths = catalogue.unique_paths.filter(pair=pair).select("way", "adep", "ades", "route", "route_id")
    choices = catalogue.choices.join(unique_paths, "way", maintain_order="left").tail(MAX_FLIGHTS)
    if choices.is_empty():
        return None
    # The catalogue stores few fields of a flight. The snapshot adds times, weight and track for those it still has.
    in_snapshot = snapshot.flights.filter(pl.col("id").is_in(choices["id"].implode()))
    flights = overlay_flights(normalize_flight_table(choices.rename({"departure": "eobt"})), in_snapshot)
    flights = choices.select("id").join(flights, "id", maintain_order="left")
    flight_metrics = choices.select("id", "airline", "route_id", "regulated").with_columns(
        **_compute_flight_metrics(flights, choices["route"], trial_charging, snapshot.as_of_s)
    )

    departure_s = to_float_array(choices["departure"])
    target_count = int(len(choices) * HELD_OUT_FRACTION)
    split_s = departure_s[-target_count] if target_count else snapshot.as_of_s
    is_held_out = departure_s >= split_s if departure_s[0] < split_s else np.zeros(len(choices), bool)
    plans = normalize_flight_table(
        flights.select("id", "callsign", "airline", "aircraft_type", "mtow_t", "adep", "ades")
    )
    # The same schedule, shifted by whole days into the next 24 hours.
    next_departure_s = snapshot.as_of_s + (departure_s - snapshot.as_of_s) % DAY_S
    routes = catalogue.routes.filter(pair=pair).sort("flights", "id", descending=[True, False])
    route_ids = routes["id"].to_list()

    def predict_shares(mask: Bools, eobt_s: Floats, as_of_s: float, rates: Charging | None) -> pl.Series:
        requested = plans.with_columns(eobt=to_times(pl.lit(eobt_s))).filter(mask)
        if requested.is_empty():
            return pl.Series([None] * (len(route_ids) + 1), dtype=pl.Float64)
        choice = choose_routes(requested, as_of_s, catalogue, bundle, RouteConditions(rates), include_variants=True)
        option_route_ids = choice.routes["corridor"].gather(choice.options["route"])
        return _compute_shares(option_route_ids, choice.options["probability"], len(requested), route_ids)

    def compute_observed_shares(mask: Bools) -> pl.Series:
        count = int(mask.sum())
        return _compute_shares(choices["route_id"].filter(mask), pl.Series(np.ones(count)), count, route_ids)

    all_flights = np.ones(len(choices), bool)
    totals = flight_metrics.group_by(id="route_id").agg(
        pl.len().alias("flights"),
        pl.col("length_nm", "charges_eur", "duration_min").mean().round(1),
        regulated_share=pl.col("regulated").mean().round(4),
    )
    paths = build_route_polylines(routes["route"])
    other_row = pl.DataFrame({"id": [None]}, {"id": pl.String})
    route_rows = pl.concat([routes.select("id", path=_to_coordinate_lists(paths)), other_row], how="diagonal")
    table = route_rows.join(totals, "id", "left", nulls_equal=True, maintain_order="left").with_columns(
        pl.col("flights").fill_null(0),
        actual_share=compute_observed_shares(is_held_out),
        earlier_share=compute_observed_shares(~is_held_out),
        predicted_share=predict_shares(is_held_out, departure_s, split_s, charging),
        next_share=predict_shares(all_flights, next_departure_s, snapshot.as_of_s, charging),
        trial_share=predict_shares(all_flights, next_departure_s, snapshot.as_of_s, trial_charging),
    )
    return RouteAnalysis(flight_metrics, table, int(is_held_out.sum()), _count_routes_by_zone(charging, paths))


def _compute_flight_metrics(
    flights: pl.DataFrame, routes: pl.Series, charging: Charging | None, as_of_s: float
) -> dict[str, pl.Series]:
    trajectories = build_trajectories(flights)
    paths = _select_flown_paths(flights, build_route_polylines(routes))
    mtow_t = coalesce_nan(to_float_array(flights["mtow_t"]), get_aircraft_performance(flights["aircraft_type"]).mtow_t)
    charges_eur: Floats = np.full(len(flights), np.nan)
    if charging:
        charges_eur = compute_path_charges_eur(charging, paths, np.full(len(flights), as_of_s), mtow_t)
    return {
        "arrival": pl.select(to_times(pl.lit(trajectories.landing_s.round()))).to_series(),
        "length_nm": pl.Series(paths.length_nm.round(1)),
        "charges_eur": pl.Series(charges_eur.round(2), nan_to_null=True),
        "duration_min": pl.Series(((trajectories.landing_s - trajectories.takeoff_s) / MINUTE_S).round(1)),
        "path": _to_coordinate_lists(paths.filter_points(find_turning_points(paths))),
    }


def _select_flown_paths(flights: pl.DataFrame, routes: Polylines) -> Polylines:
    """Use the track of a landed flight if it covers most of the route, and the catalogue's path otherwise."""
    tracks = build_track_polylines(flights["track"])
    has_landed = flights["aldt"].is_not_null().to_numpy()
    use_track = has_landed & (tracks.length_nm >= MIN_TRACKED_FRACTION * routes.length_nm)
    routes_then_tracks = Polylines(
        np.append(routes.offsets, tracks.offsets[1:] + routes.offsets[-1]),
        np.append(routes.lat, tracks.lat),
        np.append(routes.lon, tracks.lon),
        np.append(routes.fl, tracks.fl),
        np.append(routes.time_coordinate, tracks.time_coordinate),
    )
    return routes_then_tracks.take(np.arange(len(routes)) + np.where(use_track, len(routes), 0))


def _count_routes_by_zone(charging: Charging | None, routes: Polylines) -> Ints:
    if charging is None:
        return np.zeros(0, np.int64)
    return np.bincount(compute_chargeable_distances(charging.zones, routes).zone, minlength=len(charging.zones.ids))


def _to_coordinate_lists(paths: Polylines) -> pl.Series:
    points = np.column_stack([paths.lon, paths.lat]).round(3)
    lines = [line.tolist() for line in np.split(points, paths.offsets[1:])[:-1]]
    return pl.Series(lines, dtype=pl.List(pl.List(pl.Float64)))


def _compute_shares(chosen_ids: pl.Series, weights: pl.Series, flight_count: int, route_ids: list[str]) -> pl.Series:
    """Return the share of each of `route_ids`, followed by that of all other routes. Null without flights."""
    sums = np.array([weights.filter(chosen_ids == route_id).sum() for route_id in route_ids], float)
    shares = np.append(sums, max(flight_count - sums.sum(), 0)) / (flight_count or np.nan)
    return pl.Series(shares.round(4), nan_to_null=True)
