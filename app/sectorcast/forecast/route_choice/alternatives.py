"""Route choice as an input of the other forecasts: a flight without a route is split over its likely routes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.charging import Charging
from sectorcast.domain.flights import count_points
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.routes.catalogue import Catalogue, get_empty_catalogue
from sectorcast.engine.trajectory.trajectories import drop_cancelled_flights
from sectorcast.engine.weather.outlook import StormOutlook, build_storm_outlook
from sectorcast.forecast.common.context import ForecastContext, RouteAlternatives
from sectorcast.forecast.route_choice.features import RouteConditions
from sectorcast.forecast.route_choice.predict import choose_routes
from sectorcast.forecast.trajectories.predict import TrajectoryModel
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.route_choice import Candidate
from sectorcast.state.reference_data import ReferenceData
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.cache import Cache

# Less likely routes are dropped, and the probabilities of the others are renormalized.
MIN_PROBABILITY = 0.02


class RouteTrial(NamedTuple):
    """What-if conditions of the route choice."""

    catalogue: Catalogue
    charging: Charging | None
    candidates: Sequence[Candidate]
    # Per flight that is not cancelled: whether it chooses a route, even if it has one or has analogs.
    is_affected: Bools


def build_routed_context(
    snapshot: TrafficSnapshot, reference: ReferenceData, bundle: Bundle, cache: Cache, trial: RouteTrial | None = None
) -> ForecastContext:
    """Return a context in which each flight without a route or track has its likely routes as alternatives."""
    storms = build_storm_outlook(snapshot.radar, snapshot.as_of_s, cache)
    alternatives = _build_alternatives(snapshot, reference, bundle, trial)
    model = TrajectoryModel.from_bundle(bundle)
    return ForecastContext(
        snapshot,
        reference.airspaces,
        cache,
        alternatives,
        storms,
        reference.get_analogs(),
        model,
        reference.airport_capacities,
    )


def build_route_conditions(
    snapshot: TrafficSnapshot, reference: ReferenceData, storms: StormOutlook | None
) -> RouteConditions:
    return RouteConditions(reference.charging, None, snapshot.active_regulations, reference.airspaces, storms)


def _add_observed_flights(catalogue: Catalogue, flights: pl.DataFrame, requested: pl.DataFrame) -> Catalogue:
    """Add the routes and tracks of those `flights` that are on the city pairs of `requested` flights."""
    observed = flights.filter(_has_route_or_track(flights))
    if len(observed):
        pairs = catalogue.get_pair_names(requested["adep"], requested["ades"]).unique()
        observed = observed.filter(catalogue.get_pair_names(observed["adep"], observed["ades"]).is_in(pairs.implode()))
    return catalogue.add_flights(observed) if len(observed) else catalogue


def _has_route_or_track(flights: pl.DataFrame) -> Bools:
    return count_points(flights["route"]) + count_points(flights["track"]) > 0


def _select_unrouted_flights(
    flights: pl.DataFrame, snapshot: TrafficSnapshot, reference: ReferenceData, catalogue: Catalogue | None
) -> tuple[Ints, Catalogue]:
    """Return the rows of `flights` that need a route choice, and `catalogue` or else one built for them."""
    unrouted = np.flatnonzero(~_has_route_or_track(flights))
    if not len(unrouted) or (len(unrouted) == len(flights) and (catalogue or reference.get_catalogue()) is None):
        return unrouted[:0], catalogue or get_empty_catalogue()
    airports = flights["adep", "ades"][unrouted]
    # Analogs give the whole distribution of flown paths, which a choice among a few corridors would only narrow.
    has_analogs = bool(reference.get_analogs())
    if catalogue is None:
        observed = (
            snapshot.flights.filter(count_points(snapshot.flights["route"]) > 0) if has_analogs else snapshot.flights
        )
        catalogue = _add_observed_flights(reference.get_catalogue() or get_empty_catalogue(), observed, airports)
        catalogue = catalogue.select_known_before(snapshot.as_of_s)
    pair = catalogue.find_pair_indices(catalogue.get_pair_names(airports["adep"], airports["ades"]))
    return unrouted[(pair >= 0) & ~(has_analogs & catalogue.is_tracked_pair[pair])], catalogue


def _build_alternatives(
    snapshot: TrafficSnapshot, reference: ReferenceData, bundle: Bundle, trial: RouteTrial | None
) -> RouteAlternatives:
    flights = drop_cancelled_flights(snapshot.flights)
    unrouted, catalogue = _select_unrouted_flights(flights, snapshot, reference, trial.catalogue if trial else None)
    # The flow forecast moves traffic away from storms after summing it, which must not happen twice.
    conditions = build_route_conditions(snapshot, reference, None)
    if trial:
        unrouted = np.union1d(unrouted, np.flatnonzero(trial.is_affected))
        conditions = replace(conditions, charging=trial.charging, candidates=trial.candidates)
    if not len(unrouted):
        return RouteAlternatives.from_flights(flights)
    choice = choose_routes(flights[unrouted], snapshot.as_of_s, catalogue, bundle, conditions)
    options = choice.options.filter(pl.col("probability") >= MIN_PROBABILITY)
    option_flight = unrouted[options["flight"].to_numpy()]
    probability = options["probability"].to_numpy()
    probability = probability / np.bincount(option_flight, probability)[option_flight]
    is_primary = _sample_primary_routes(option_flight, probability, flights["id"])

    # Per alternative, its row in `options`; -1 where the flight keeps its own route.
    option_row = np.full(len(flights), -1)
    option_row[option_flight[is_primary]] = np.flatnonzero(is_primary)
    option_row = np.append(option_row, np.flatnonzero(~is_primary))
    flight = np.append(np.arange(len(flights)), option_flight[~is_primary])
    routes = choice.routes["route"].gather(options["route"].gather(pl.Series(option_row).replace(-1, None)))
    cruise_fl = flights["cruise_fl"].clone().scatter(unrouted, catalogue.estimate_cruise_fl(flights[unrouted]))
    table = flights.with_columns(pl.coalesce("cruise_fl", cruise_fl))[flight].with_columns(
        pl.when(pl.Series(option_row >= 0)).then(routes).otherwise("route").alias("route")
    )
    return RouteAlternatives(table, flight, np.append(probability, 1)[option_row])


def _sample_primary_routes(flight: Ints, probability: Floats, flight_ids: pl.Series) -> Bools:
    """Mark one option per flight, on which the flight reserves its slots. `flight` must be sorted.

    The option is sampled with the hash of the flight id, so that slot lists fill in proportion to the probabilities.
    """
    uniform = (flight_ids.gather(flight).hash().to_numpy() % 1000 + 0.5) / 1000
    is_first_option = np.diff(flight, prepend=-1) != 0
    cumulative_probability = np.cumsum(probability) - np.cumsum(is_first_option) + 1
    is_reached = cumulative_probability > uniform
    return is_reached & ~(np.roll(is_reached, 1) & ~is_first_option)
