"""The delay paper's graph features: the two busiest waypoints of each route, and the PageRank of every node."""

from typing import NamedTuple

import numpy as np

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flights import flatten_points
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.geodesy import compute_distance_nm, compute_longitude_difference_deg
from sectorcast.forecast.common.aggregation import Columns, EventTimeline, WeightedSamples
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import (
    Floats,
    Ints,
    compute_dense_ranks,
    compute_group_codes,
    concatenate_records,
    take_rows,
    to_float_array,
)
from sectorcast.utils.units import MINUTE_S

FLOW_WINDOW_MIN = (-30.0, 30.0)
# Without named fixes or an airspace, the waypoints are grid cells of this size at these fractions of the route.
CELL_DEG = 2.0
CELL_FRACTIONS = np.array([0.15, 0.38, 0.62, 0.85])
DAMPING = 0.85
PAGERANK_ITERATIONS = 12


class WaypointCrossings(NamedTuple):
    """One row per flight and waypoint. `fraction` is how far along its route the flight crosses `node`."""

    flight: Ints
    node: Ints
    fraction: Floats


def build_waypoint_columns(
    context: ForecastContext, airspace: Airspace | None, takeoff_min: Floats, delays: WeightedSamples
) -> Columns:
    """Return the paper's indexes 6 and 12 to 16, and the mean delay of the flights that share each key waypoint."""
    status = context.status
    crossings = _find_crossings(context, airspace)
    nodes = compute_dense_ranks(crossings.node)
    time_min = takeoff_min[crossings.flight] + crossings.fraction * status.flying[crossings.flight]
    first, second = _select_key_crossings(crossings, np.bincount(nodes)[nodes], len(status))
    timeline = EventTimeline(nodes, time_min)
    # The appended elements serve crossing -1, that of a flight without waypoints.
    nodes = np.append(nodes, nodes.max(initial=-1) + 1)
    time_min = np.append(time_min, np.nan)
    [(first_flow, _)] = timeline.sum_in_windows(nodes[first], time_min[first], FLOW_WINDOW_MIN)
    [(second_flow, _)] = timeline.sum_in_windows(nodes[second], time_min[second], FLOW_WINDOW_MIN)

    # Edges are weighted towards the flights of the next hours, so the ranks change over time.
    time_weight = np.exp(-np.abs(takeoff_min - 120) / 180)
    airport_weight = time_weight * (1 + first_flow + second_flow)
    airport_rank = compute_pagerank(status.adep, status.ades, airport_weight, status.airport_count)
    path = [status.adep, status.airport_count + nodes[first], status.airport_count + nodes[second], status.ades]
    sources, targets = np.concatenate(path[:-1]), np.concatenate(path[1:])
    node_rank = compute_pagerank(sources, targets, np.tile(time_weight, 3), status.airport_count + nodes[-1] + 1)
    return {
        "x6_departure_pagerank": airport_rank[status.adep],
        "x12_arrival_pagerank": airport_rank[status.ades],
        "x13_first_waypoint_flow": first_flow,
        "x14_first_waypoint_pagerank": node_rank[path[1]] * (first >= 0),
        "x15_second_waypoint_flow": second_flow,
        "x16_second_waypoint_pagerank": node_rank[path[2]] * (second >= 0),
        "first_waypoint_delay": delays.compute_mean(nodes[first], prior_weight=3) * (first >= 0),
        "second_waypoint_delay": delays.compute_mean(nodes[second], prior_weight=3) * (second >= 0),
    }


def compute_pagerank(source: Ints, target: Ints, weight: Floats, node_count: int) -> Floats:
    """Return the weighted PageRank, scaled to a mean of one. Outgoing weights are normalized so that it converges."""
    transition = weight / np.maximum(np.bincount(source, weight, node_count), 1e-300)[source]
    rank = np.ones(node_count)
    for _ in range(PAGERANK_ITERATIONS):
        incoming = DAMPING * np.bincount(target, transition * rank[source], node_count)
        rank = incoming + 1 - incoming.mean()
    return rank


def _select_key_crossings(crossings: WaypointCrossings, traffic_count: Ints, flight_count: int) -> tuple[Ints, Ints]:
    """Return each flight's two busiest crossings in route order: the same twice if it has one, and -1 if none."""
    sort_key = crossings.flight * (traffic_count.max(initial=0) + 2.0) - traffic_count + crossings.fraction / 2
    order = np.append(np.argsort(sort_key), -1)
    counts = np.bincount(crossings.flight, minlength=flight_count)
    starts = np.cumsum(counts) - counts
    busiest, next_busiest = (order[np.where(counts > 0, starts + np.minimum(rank, counts - 1), -1)] for rank in (0, 1))
    fraction = np.append(crossings.fraction, 0)
    is_reversed = fraction[next_busiest] < fraction[busiest]
    return np.where(is_reversed, next_busiest, busiest), np.where(is_reversed, busiest, next_busiest)


def _find_crossings(context: ForecastContext, airspace: Airspace | None) -> WaypointCrossings:
    """Use a flight's named fixes. A flight without any gets sectors or grid cells, as negative node numbers."""
    fixes = _find_fix_crossings(context)
    fallback = _find_sector_crossings(context, airspace) if airspace else _find_cell_crossings(context)
    has_no_fixes = np.bincount(fixes.flight, minlength=len(context.flights))[fallback.flight] == 0
    return concatenate_records([fixes, take_rows(fallback._replace(node=-1 - fallback.node), has_no_fixes)])


def _find_fix_crossings(context: ForecastContext) -> WaypointCrossings:
    offsets, points = flatten_points(context.flights["route"])
    node = compute_group_codes(points["name"])
    named = np.flatnonzero(node >= 0)
    flight = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))[named]
    lat, lon = to_float_array(points["lat"])[named], to_float_array(points["lon"])[named]
    adep_lat, adep_lon, ades_lat, ades_lon = (values[flight] for values in context.airport_coordinates)
    from_origin_nm = compute_distance_nm(adep_lat, adep_lon, lat, lon)
    to_destination_nm = compute_distance_nm(lat, lon, ades_lat, ades_lon)
    fraction = np.nan_to_num(from_origin_nm / np.maximum(from_origin_nm + to_destination_nm, 1))
    return WaypointCrossings(flight, node[named], fraction)


def _find_sector_crossings(context: ForecastContext, airspace: Airspace) -> WaypointCrossings:
    trajectories = context.trajectories
    profile = compute_sector_profile(airspace, trajectories)
    since_takeoff_min = ((trajectories.anchor_s - trajectories.takeoff_s)[profile.flight] + profile.entry_s) / MINUTE_S
    fraction = (since_takeoff_min / context.status.flying[profile.flight]).clip(0, 1)
    return WaypointCrossings(profile.flight, profile.sector, fraction)


def _find_cell_crossings(context: ForecastContext) -> WaypointCrossings:
    located = np.flatnonzero(~np.isnan(sum(context.airport_coordinates)))
    adep_lat, adep_lon, ades_lat, ades_lon = (values[located, None] for values in context.airport_coordinates)
    lat = adep_lat + CELL_FRACTIONS * (ades_lat - adep_lat)
    lon = adep_lon + CELL_FRACTIONS * compute_longitude_difference_deg(adep_lon, ades_lon)
    cell = (np.floor((lat + 90) / CELL_DEG) * 1000 + np.floor((lon + 360) / CELL_DEG)).astype(np.int64).ravel()
    return WaypointCrossings(np.repeat(located, len(CELL_FRACTIONS)), cell, np.tile(CELL_FRACTIONS, len(located)))
