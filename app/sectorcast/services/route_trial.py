"""What-if unit rates and candidate routes in the flow forecast."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.flights import count_points
from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.engine.trajectory.trajectories import drop_cancelled_flights
from sectorcast.forecast.route_choice.alternatives import RouteTrial
from sectorcast.forecast.route_choice.choice_set import build_choice_set
from sectorcast.schemas.route_choice import Candidate
from sectorcast.services.inputs.decoding import DecodedItems
from sectorcast.services.inputs.resolve import ResolvedInputs
from sectorcast.services.route_choice import override_unit_rates
from sectorcast.utils.arrays import Bools


def build_route_trial(
    inputs: ResolvedInputs, catalogue: Catalogue, candidates: DecodedItems[Candidate], rates_eur: Mapping[str, float]
) -> RouteTrial:
    """Select the flights that choose their route under the trial, and add to the diagnostics of `inputs`.

    They have not departed, and have either no route or one that a candidate closes.
    """
    charging = override_unit_rates(inputs.reference.charging, rates_eur, inputs.snapshot.as_of_s)
    flights = drop_cancelled_flights(inputs.snapshot.flights)
    adep, ades = (get_airports().find_indices(flights[name]) for name in ("adep", "ades"))
    choice_set, pair = build_choice_set(catalogue, adep, ades, candidates.items, None)
    routes = choice_set.routes
    route_pair = np.repeat(np.arange(len(choice_set.city_pair)), np.diff(choice_set.offsets))
    has_open_route = np.bincount(route_pair, ~routes["closed"].to_numpy(), len(choice_set.city_pair))[pair] > 0
    has_candidate = _match_airport_pairs(flights, candidates.items)
    is_priced = bool(rates_eur) & (choice_set.city_pair[pair] >= 0)

    is_on_ground = flights["atot"].is_null().to_numpy() & (count_points(flights["track"]) == 0)
    is_unrouted = count_points(flights["route"]) == 0
    is_on_closed_route = _find_flights_on_routes(flights, has_candidate, catalogue, routes.filter("closed"))
    is_affected = is_on_ground & ((is_unrouted & (has_candidate | is_priced)) | is_on_closed_route)

    diagnostics = inputs.diagnostics
    diagnostics.rejected += candidates.merge_rejections(choice_set.rejected)
    if not is_affected.any():
        diagnostics.warnings.append(
            "`candidates` and `unit_rates` change nothing: no flight has a route left to choose"
        )
    if stranded_count := (is_affected & has_candidate & ~has_open_route).sum():
        diagnostics.warnings.append(
            f"{stranded_count} flights have no open route, and are forecast as without the trial"
        )
    return RouteTrial(catalogue, charging, candidates.items, is_affected & has_open_route)


def _match_airport_pairs(flights: pl.DataFrame, candidates: list[Candidate]) -> Bools:
    airports = pl.DataFrame(
        [(item.adep, item.ades) for item in candidates], flights["adep", "ades"].schema, orient="row"
    )
    pair_names = get_airports().to_icao(airports["adep"]) + "-" + get_airports().to_icao(airports["ades"])
    return (flights["adep"] + "-" + flights["ades"]).is_in(pair_names.implode()).fill_null(False).to_numpy()


def _find_flights_on_routes(
    flights: pl.DataFrame, is_tested: Bools, catalogue: Catalogue, routes: pl.DataFrame
) -> Bools:
    """Mark the flights whose own route lies in the corridor of one of `routes`, between the same airports."""
    tested = flights.filter(is_tested)
    if routes.is_empty() or tested.is_empty():
        return np.zeros(len(flights), bool)
    classified = catalogue.classify(tested).join(tested["id", "adep", "ades"], "id")
    matched = classified.join(routes.select("adep", "ades", route_id="id"), ["adep", "ades", "route_id"])
    return flights["id"].is_in(matched["id"].implode()).to_numpy()
