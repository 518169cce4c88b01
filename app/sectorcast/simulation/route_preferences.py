"""Route choice of simulated flights: a multinomial logit with known coefficients and random per-airline effects."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.aircraft import get_aircraft_performance
from sectorcast.domain.charging import Charging
from sectorcast.engine.routes.charges import compute_chargeable_distances, compute_charges_eur
from sectorcast.simulation.network import MAX_ALTERNATIVES, Network
from sectorcast.simulation.plans import compute_along_path_nm
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.storms import Storms
from sectorcast.simulation.timetable import AIRLINE_COUNT, Legs
from sectorcast.utils.arrays import Floats, Ints, expand_ranges
from sectorcast.utils.units import DAY_S, HOUR_S

ATTRIBUTES = ("length_nm", "charges_eur", "p_regulated", "storm_share")
# Utility per unit of each attribute. Flights that arrive in a peak hour weight time more and charges less.
COEFFICIENTS = pl.DataFrame(
    [
        ("network", False, -0.050, -0.006, -1.2, -5.0),
        ("network", True, -0.060, -0.004, -2.4, -6.0),
        ("low_cost", False, -0.045, -0.016, -0.8, -4.0),
        ("low_cost", True, -0.050, -0.013, -1.6, -5.0),
        ("regional", False, -0.070, -0.008, -0.6, -5.0),
        ("regional", True, -0.080, -0.006, -1.2, -6.0),
        ("cargo", False, -0.055, -0.010, -0.4, -4.0),
        ("cargo", True, -0.055, -0.010, -0.8, -4.0),
    ],
    ["kind", "peak_arrival", *ATTRIBUTES],
    orient="row",
)
PEAK_HOURS_UTC = (6, 7, 8, 15, 16, 17)
# Standard deviations of the constant utility that each airline, and each callsign, has for a route.
AIRLINE_EFFECT_SD = 0.7
CALLSIGN_EFFECT_SD = 0.6
STORM_THRESHOLD_DBZ = 25.0


class RouteChoices(NamedTuple):
    # Per leg: the index of the chosen route in the network.
    route: Ints
    # One row per leg and alternative: the leg's `row`, `ATTRIBUTES`, `habit` (the sum of the airline and callsign
    # effects), `probability` and `chosen`.
    table: pl.DataFrame


def choose_routes_by_length(network: Network, legs: Legs, rng: np.random.Generator) -> Ints:
    """Choose each leg's route by length alone. Used to size capacities, on which the full model depends."""
    routes = network.get_alternatives(legs)
    utility = np.where(routes >= 0, -0.04 * network.routes.length_nm[routes], -np.inf)
    return routes[np.arange(len(routes)), np.argmax(utility + rng.gumbel(size=routes.shape), axis=1)]


def choose_routes(
    scenario: Scenario, legs: Legs, network: Network, charging: Charging, regulation_probability: Floats, storms: Storms
) -> RouteChoices:
    """Sample each leg's route. `regulation_probability` has the shape (routes, 24), by UTC hour of departure."""
    routes = network.get_alternatives(legs)
    row, alternative = np.nonzero(routes >= 0)
    route = routes[row, alternative]
    sobt_s = legs.sobt_s[row]
    mtow_t = get_aircraft_performance(legs.type_names).mtow_t[row]
    chargeable_distances = compute_chargeable_distances(charging.zones, network.routes)
    attributes = np.column_stack(
        [
            network.routes.length_nm[route],
            compute_charges_eur(charging, chargeable_distances, route, sobt_s, mtow_t),
            regulation_probability[route, (sobt_s % DAY_S // HOUR_S).astype(np.int64)],
            _compute_storm_fraction(network, route, sobt_s + legs.taxi_s[row], storms),
        ]
    )
    is_peak_arrival = np.isin(legs.sibt_s[row] % DAY_S // HOUR_S, PEAK_HOURS_UTC)
    coefficient_row = 2 * legs.airline_kind[row] + is_peak_arrival
    airline_rng = scenario.create_layout_rng("airline habit")
    airline_effects = airline_rng.normal(0, AIRLINE_EFFECT_SD, (len(network.routes), AIRLINE_COUNT))
    callsign_rng = scenario.create_layout_rng("callsign habit")
    callsign_effects = callsign_rng.normal(0, CALLSIGN_EFFECT_SD, (legs.service.max() + 1, MAX_ALTERNATIVES))
    random_effect = airline_effects[route, legs.airline[row]] + callsign_effects[legs.service[row], alternative]

    coefficients = COEFFICIENTS.select(ATTRIBUTES).to_numpy()[coefficient_row]
    utility = np.full(routes.shape, -np.inf)
    utility[row, alternative] = (attributes * coefficients).sum(axis=1) + random_effect
    chosen = np.argmax(utility + scenario.create_event_rng("route choice").gumbel(size=routes.shape), axis=1)
    weights = np.exp(utility - utility.max(axis=1, keepdims=True))
    table = COEFFICIENTS.select("kind", "peak_arrival")[coefficient_row].with_columns(
        row=row,
        alternative=alternative,
        route=route,
        **dict(zip(ATTRIBUTES, attributes.T, strict=True)),
        habit=random_effect,
        probability=weights[row, alternative] / weights.sum(axis=1)[row],
        chosen=alternative == chosen[row],
    )
    return RouteChoices(routes[np.arange(len(routes)), chosen], table)


def _compute_storm_fraction(network: Network, route: Ints, takeoff_s: Floats, storms: Storms) -> Floats:
    """Return the fraction of each route's fixes that exceed `STORM_THRESHOLD_DBZ` at the estimated overflight time."""
    paths = network.routes
    fix_counts = paths.point_counts[route] - 2
    row, point = expand_ranges(paths.offsets[route] + 1, fix_counts)
    time_s = takeoff_s[row] + compute_along_path_nm(paths)[point] / 400 * HOUR_S
    is_in_storm = storms.sample_dbz(paths.lat[point], paths.lon[point], time_s) > STORM_THRESHOLD_DBZ
    return np.bincount(row, is_in_storm) / fix_counts
