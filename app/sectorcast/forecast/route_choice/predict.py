"""The route choice forecast: the probability of each route for each flight."""

from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl

from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.forecast.route_choice.features import ROUTE_FEATURES, RouteConditions, RouteOptions, build_route_options
from sectorcast.forecast.route_choice.path_weights import PathModel
from sectorcast.forecast.route_choice.segments import Segments
from sectorcast.inference.bundle import Bundle, Network
from sectorcast.utils.arrays import Floats, Ints, compute_offsets
from sectorcast.utils.errors import Rejected

NETWORK = "routes"
_REPORTED_ATTRIBUTES = ("length_nm", "flying_min", "charges_eur", "sectors", "p_regulated")


@dataclass(frozen=True)
class RouteChoice:
    """`options` is sorted by `flight`, a row of the requested flights. Its `route` is a row of `routes`.

    The other columns of `options` are `probability`, `length_nm`, `flying_min`, `p_regulated`, `charges_eur` and
    `sectors`; the last two are null where unknown. `routes` has `id`, `corridor`, `adep`, `ades`, `closed`, and
    `route`, which includes both airports. A flight's probabilities and its `p_other` sum to one.
    """

    options: pl.DataFrame
    routes: pl.DataFrame
    p_other: Floats
    rejected: tuple[Rejected, ...]


def choose_routes(
    flights: pl.DataFrame,
    as_of_s: float,
    catalogue: Catalogue,
    bundle: Bundle,
    conditions: RouteConditions | None = None,
    include_variants: bool = False,
) -> RouteChoice:
    """Forecast every row of `flights`. A flight with an unknown airport or no open route has `p_other` 1.

    Without `include_variants`, each corridor is one route.
    """
    network = bundle.get_network(NETWORK, ROUTE_FEATURES)
    path_model = PathModel.from_bundle(bundle) if include_variants else None
    options = build_route_options(flights, as_of_s, catalogue, conditions or RouteConditions(), path_model)
    segments = msgspec.convert(network.record.details["segments"], Segments)
    probability = _run_network(network, options, segments.get_indices(flights["airline"], options.arrival_hour))
    table = pl.DataFrame(
        {
            "flight": options.flight,
            "route": options.route,
            "probability": probability * (1 - options.p_other[options.flight]),
            **{name: options.attributes[name] for name in _REPORTED_ATTRIBUTES},
        },
        nan_to_null=True,
    )
    routes = options.choice_set.routes.select("id", "corridor", "adep", "ades", "closed", "route")
    return RouteChoice(table, routes, options.p_other, options.choice_set.rejected)


def _run_network(network: Network, options: RouteOptions, segment: Ints) -> Floats:
    """Return each option's probability. Flights are batched by their number of routes, so no input is padded."""
    probability = np.zeros(len(options.flight))
    offsets = compute_offsets(options.counts)
    for route_count in np.flatnonzero(np.bincount(options.counts)[1:]) + 1:
        flight_rows = np.flatnonzero(options.counts == route_count)
        option_rows = offsets[flight_rows, None] + np.arange(route_count)
        probability[option_rows] = network.run(
            features=options.features[option_rows], is_open=options.is_open[option_rows], segment=segment[flight_rows]
        )[0]
    return probability
