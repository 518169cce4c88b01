"""The catalogue for one route choice request, fitted to the earlier flights that can affect its forecast."""

import numpy as np
import polars as pl

from sectorcast.domain.flights import count_points
from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.engine.routes.observations import (
    RouteObservations,
    concatenate_observations,
    extract_route_observations,
    select_observations,
)
from sectorcast.forecast.route_choice.path_weights import MAX_SEPARATION, compute_pair_separations
from sectorcast.utils.units import DAY_S, to_datetime

_PAIRS_PER_BATCH = 1000


def learn_catalogue(
    catalogue: Catalogue, requested: pl.DataFrame, history: RouteObservations, recent: pl.DataFrame, as_of_s: float
) -> Catalogue:
    """Extend `catalogue` by `history` and by the flight table `recent`, whose flights replace those with their ids.

    Only the city pairs of the `requested` flights are added, and the tracked pairs near enough to affect them.
    """
    paths, choices = history
    has_route = count_points(recent["route"]) > 0
    has_track = count_points(recent["track"]) > 1
    tracked_paths = paths.filter(pl.col("way").is_in(choices["way"].filter(choices["tracked"]).implode()))
    tracked_pairs = pl.concat([tracked_paths["adep", "ades"], recent["adep", "ades"].filter(has_track & ~has_route)])
    requested_pairs = requested["adep", "ades"].unique()
    pairs = pl.concat([requested_pairs, _select_near_pairs(tracked_pairs.unique(), requested_pairs)])
    pair_names = catalogue.get_pair_names(pairs["adep"], pairs["ades"]).implode()

    def is_on_pairs(table: pl.DataFrame) -> pl.Series:
        return catalogue.get_pair_names(table["adep"], table["ades"]).is_in(pair_names)

    recent = recent.filter(has_route | has_track)
    recent = recent.filter(is_on_pairs(recent))
    cancelled_ids = recent["id"].filter(recent["cancelled"])
    is_relevant = choices["way"].is_in(paths["way"].filter(is_on_pairs(paths)).implode())
    is_earlier = choices["known_at"] < to_datetime(as_of_s // DAY_S * DAY_S)
    # Today's flights are added in a second step, in which routes inherit their ids, so that ids last through the day.
    catalogue = catalogue.add_observations(select_observations(history, is_relevant & is_earlier))
    is_today = is_relevant & ~is_earlier & ~choices["id"].is_in(cancelled_ids.implode())
    today = concatenate_observations([select_observations(history, is_today), extract_route_observations(recent)])
    return catalogue.add_observations(today, cancelled_ids).select_known_before(as_of_s)


def _select_near_pairs(pairs: pl.DataFrame, requested_pairs: pl.DataFrame) -> pl.DataFrame:
    is_near = np.zeros(len(pairs), bool)
    for batch in requested_pairs.iter_slices(_PAIRS_PER_BATCH) if len(pairs) else ():
        is_near |= (compute_pair_separations(batch, pairs) <= MAX_SEPARATION).any(axis=0)
    return pairs.filter(is_near)
