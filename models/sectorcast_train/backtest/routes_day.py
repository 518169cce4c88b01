"""One day of the route choice backtest: the served forecasts beside the baselines."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.flights import ACTUAL_TIME_FIELDS
from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.engine.routes.observations import build_departure_time_expression
from sectorcast.forecast.route_choice.features import ROUTE_FEATURES, RouteOptions, build_route_options
from sectorcast.forecast.route_choice.path_weights import PathModel
from sectorcast.forecast.route_choice.predict import NETWORK, RouteChoice
from sectorcast.inference.bundle import Bundle
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.services.route_choice import RouteQuery, get_route_forecast
from sectorcast.state.reference_data import FixedCatalogue, ReferenceData
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan
from sectorcast.utils.units import DAY_S
from sectorcast_train.backtest.calibration import Event, compute_reliability_sums
from sectorcast_train.backtest.locations import find_layers
from sectorcast_train.backtest.replay import clear_fields
from sectorcast_train.backtest.route_baselines import (
    BASELINE_LABELS,
    OTHER_ROUTE_ID,
    TIME_CLASS_HOURS,
    add_baseline_probabilities,
    build_time_class,
    compute_analog_variant_weights,
)
from sectorcast_train.backtest.route_crossings import RouteCrossings
from sectorcast_train.backtest.sums import DaySums, Sums, SumsByMethod, aggregate_day, sum_terms
from sectorcast_train.data.sources import CACHE
from sectorcast_train.samples.routes import RouteSource

FLOWN_EVENT = "a route being flown"
MIN_PROBABILITY = 1e-6
# A day-ahead request has a flight's plan without these.
_FIELDS_UNKNOWN_IN_ADVANCE = "route", "track", *ACTUAL_TIME_FIELDS, "ctot", "atfm_delay_min", "cancelled", "known_at"


class RouteDay(NamedTuple):
    sums: DaySums
    # The `pair` and `route_id` of each outcome.
    routes: pl.DataFrame
    # The number of flights for each row of `routes`: as flown, and as each method expects.
    flown: Floats
    expected: dict[str, Floats]


def score_route_day(
    source: RouteSource, bundles: Mapping[str, Bundle], day_s: float, observations_end_s: float
) -> RouteDay | None:
    """Score the day's flights on city pairs with at least two known routes. Return None if there are none.

    Every method observes the flights before both `day_s` and `observations_end_s`.
    """
    catalogue = source.catalogue.select_known_before(min(day_s, observations_end_s))
    departures = source.select_departures(day_s, day_s + DAY_S)
    flights = _select_flights_with_choice(departures, catalogue)
    if flights.is_empty():
        return None
    traffic_source = _open_source(source, flights.select(departures.columns), catalogue, day_s)
    query = RouteQuery(next(iter(source.traffic.airspaces), None), predict=flights["id"].to_list())
    results = {key: get_route_forecast(query, traffic_source, bundle, CACHE) for key, bundle in bundles.items()}

    # The flights and their routes are the same for every model.
    first = next(iter(results.values()))
    flights = first.flights.select("id").join(flights, on="id", maintain_order="left")
    cases = flights.select("id", "pair", "airline", "callsign", build_time_class(), flown_route_id="route_id")
    cases = cases.with_row_index("flight")
    corridors = _list_options(first.choice).filter(pl.col("id") == pl.col("corridor"))
    known_routes = cases[corridors["flight"]].with_columns(route_id=corridors["id"])
    # One row per flight and outcome.
    outcomes = pl.concat([known_routes, cases.with_columns(route_id=pl.lit(OTHER_ROUTE_ID))])
    outcomes = add_baseline_probabilities(outcomes, catalogue)
    is_flown = (outcomes["flown_route_id"].fill_null(OTHER_ROUTE_ID) == outcomes["route_id"]).to_numpy()
    probabilities = {key: _sum_by_outcome(result.choice, outcomes) for key, result in results.items()}
    probabilities |= {key: outcomes[key].to_numpy() for key in BASELINE_LABELS}

    if np.isfinite(observations_end_s):
        # In days, rounded up to whole weeks.
        horizon = np.full(len(cases), 7.0 * ((day_s - observations_end_s) // (7 * DAY_S) + 1))
    else:
        horizon = TIME_CLASS_HOURS * (cases["time_class"].to_numpy() + 1.0)
    terms = {
        key: _compute_terms(outcomes.with_columns(probability=probability, is_flown=is_flown))
        for key, probability in probabilities.items()
    }
    layer_sums: dict[str, SumsByMethod] = {}
    if query.airspace:
        airspace = source.traffic.airspaces[query.airspace]
        crossings = RouteCrossings(airspace, first, flights.select(departures.columns), catalogue)
        option_probabilities = {key: result.choice.options["probability"].to_numpy() for key, result in results.items()}
        option_probabilities |= _compute_baseline_option_probabilities(first.choice, outcomes, catalogue)
        for key, probability in option_probabilities.items():
            errors = crossings.compute_squared_errors(probability)
            terms[key]["sector_brier"] = errors.sum(axis=1)
            for layer, is_in_layer in find_layers(airspace).items():
                layer_terms = terms[key] | {"sector_brier": errors @ is_in_layer}
                layer_sums.setdefault(layer, {})[key] = sum_terms(layer_terms)
    sums = aggregate_day(terms, horizon, cases["pair"].to_numpy(), {})
    sums.by_subset.update(layer_sums)
    reliability = {key: compute_reliability_sums(Event(probabilities[key], is_flown)) for key in bundles}
    sums.pooled["reliability"] = {FLOWN_EVENT: reliability}
    bundle = next(iter(bundles.values()))
    conditions = source.build_conditions(day_s)
    route_options = build_route_options(first.flights, day_s, catalogue, conditions, PathModel.from_bundle(bundle))
    sums.pooled["importance"] = _compute_importance_sums(route_options, bundle)

    keys = outcomes.select("pair", "route_id")
    routes = keys.unique(maintain_order=True)
    route_index = find_route_indices(routes, keys)
    expected = {key: np.bincount(route_index, values).astype(float) for key, values in probabilities.items()}
    return RouteDay(sums, routes, np.bincount(route_index, is_flown).astype(float), expected)


def find_route_indices(routes: pl.DataFrame, keys: pl.DataFrame) -> Ints:
    """Return the row of `routes` that equals each row of `keys`."""
    return keys.join(routes.with_row_index(), on=routes.columns, maintain_order="left")["index"].to_numpy()


def _list_options(choice: RouteChoice) -> pl.DataFrame:
    routes = choice.routes["id", "corridor"][choice.options["route"]]
    return routes.with_columns(choice.options["flight"].cast(pl.UInt32), choice.options["probability"])


def _sum_by_outcome(choice: RouteChoice, outcomes: pl.DataFrame) -> Floats:
    """Return the probability of each row of `outcomes`: that of a corridor's variants, or of all other paths."""
    options = _list_options(choice).with_columns(route_id=pl.col("corridor").fill_null(OTHER_ROUTE_ID))
    outcome = find_route_indices(outcomes["flight", "route_id"], options["flight", "route_id"])
    p_other = np.where(outcomes["route_id"] == OTHER_ROUTE_ID, choice.p_other[outcomes["flight"].to_numpy()], 0)
    return p_other + np.bincount(outcome, options["probability"].to_numpy(), len(outcomes))


def _compute_baseline_option_probabilities(
    choice: RouteChoice, outcomes: pl.DataFrame, catalogue: Catalogue
) -> dict[str, Floats]:
    """A corridor's probability goes to its representative. Only the analog baseline uses the variants."""
    options = _list_options(choice).select("flight", route_id="id")
    options = options.join(outcomes, on=["flight", "route_id"], how="left", maintain_order="left")
    probabilities = {key: options[key].fill_null(0).to_numpy() for key in BASELINE_LABELS}
    variant_weights = compute_analog_variant_weights(catalogue, options["route_id"])
    return probabilities | {"analog": coalesce_nan(variant_weights, probabilities["analog"])}


def _select_flights_with_choice(flights: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """Adds the columns `pair`, `departure` and the flown `route_id`."""
    pairs = catalogue.routes["pair"]
    has_choice = pl.col("pair").is_in(pairs.filter(pairs.is_duplicated()).implode())
    flights = flights.with_columns(
        catalogue.get_pair_names(flights["adep"], flights["ades"]), departure=build_departure_time_expression()
    )
    return flights.join(catalogue.classify(flights), on="id", maintain_order="left").filter(has_choice)


def _open_source(
    source: RouteSource, flights: pl.DataFrame, catalogue: Catalogue, as_of_s: float
) -> InMemoryTrafficSource:
    """Return a source with the plans of `flights`, including those that were filed after `as_of_s`."""
    traffic = source.traffic
    plans = clear_fields(flights.with_columns(eobt=build_departure_time_expression()), _FIELDS_UNKNOWN_IN_ADVANCE)
    # Simulated flights are filed before any regulation is issued, so regulations do not affect their routes.
    regulations = () if traffic.simulated else traffic.update_log.regulations
    reference = ReferenceData(traffic.airspaces, charging=source.charging, catalogue_source=FixedCatalogue(catalogue))
    return InMemoryTrafficSource(as_of_s, UpdateLog(plans, regulations), reference, radar=traffic.radar(as_of_s))


def _compute_terms(outcomes: pl.DataFrame) -> Sums:
    """A flight's residual is the probability of its most likely outcome, minus one if that outcome occurred."""
    probability = pl.col("probability")
    is_flown = pl.col("is_flown")
    flights = (
        outcomes.sort("flight", "route_id")
        .group_by("flight", maintain_order=True)
        .agg(
            flown_probability=(probability * is_flown).max(),
            max_probability=probability.max(),
            is_correct=is_flown.get(probability.arg_max()),
        )
    )
    is_correct = flights["is_correct"].to_numpy()
    return {
        "cases": np.ones(len(flights)),
        "residual": flights["max_probability"].to_numpy() - is_correct,
        "log_loss": -np.log(np.maximum(flights["flown_probability"].to_numpy(), MIN_PROBABILITY)),
        "correct": is_correct,
    }


def _compute_importance_sums(options: RouteOptions, bundle: Bundle) -> dict[str, float]:
    """For each feature, sum over flights the mean absolute deviation of its pooled logit term among their routes."""
    coefficients = bundle.networks[NETWORK].record.details["coefficients"]
    route_counts = options.counts[options.flight]
    sums = {}
    for name, values in zip(ROUTE_FEATURES, options.features.T.astype(float), strict=True):
        deviations = values - np.bincount(options.flight, values)[options.flight] / route_counts
        sums[name] = abs(coefficients[name]["estimate"]) * float((np.abs(deviations) / route_counts).sum())
    return sums
