"""Observed route choices: each flight's filed route, or else its track, with identical paths deduplicated."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.flights import ROUTE_POINT, count_points, flatten_points, nest_points
from sectorcast.engine.routes.lateral_offsets import find_turning_points
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.engine.trajectory.polylines import build_track_polylines
from sectorcast.engine.trajectory.trajectories import AT_AIRPORT_NM
from sectorcast.utils.arrays import Ints, to_float_array
from sectorcast.utils.units import TIME

# These column names are part of the stored catalogue format. `way` is the hash that identifies a unique path.
UNIQUE_PATH_SCHEMA = pl.Schema(
    {"way": pl.UInt64(), "adep": pl.String(), "ades": pl.String(), "route": pl.List(ROUTE_POINT)}
)
CHOICE_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "way": pl.UInt64(),
        "airline": pl.String(),
        "callsign": pl.String(),
        "departure": TIME,
        "known_at": TIME,
        "regulated": pl.Boolean(),
        "cruise_fl": pl.Float64(),
        # Whether the path is a flown track, not a filed route.
        "tracked": pl.Boolean(),
    }
)
# A track that covers less of the great-circle distance, as for a flight in progress, does not identify a route.
MIN_TRACKED_FRACTION = 0.6
POINTS_PER_BATCH = 500_000

# Tables of `UNIQUE_PATH_SCHEMA` and `CHOICE_SCHEMA`.
RouteObservations = tuple[pl.DataFrame, pl.DataFrame]


def build_departure_time_expression() -> pl.Expr:
    return pl.coalesce("eobt", "aobt", "ctot", "atot", pl.col("track").list.first().struct.field("time"), "aldt")


def extract_route_observations(flights: pl.DataFrame) -> RouteObservations:
    """Return the unique airport-to-airport paths, and one choice per flight that has a usable route or track."""
    cumulative_points = np.cumsum(count_points(flights["route"]) + count_points(flights["track"]))
    batch_starts = np.flatnonzero(np.diff(cumulative_points // POINTS_PER_BATCH)) + 1
    results = []
    for start, stop in itertools.pairwise([0, *batch_starts.tolist(), len(flights)]):
        batch = _select_usable_flights(flights[start:stop])
        has_route = count_points(batch["route"]) > 0
        has_track_only = ~has_route & (count_points(batch["track"]) > 1)
        if has_route.any():
            results.append(_extract_from_routes(batch.filter(has_route)))
        if has_track_only.any():
            results.append(_extract_from_tracks(batch.filter(has_track_only)))
    return concatenate_observations(results)


def concatenate_observations(parts: Sequence[RouteObservations], rechunk: bool = False) -> RouteObservations:
    """The choices keep their order. A path that occurs in several parts is listed once."""
    all_parts = _create_empty_observations(), *parts
    paths, choices = (pl.concat(tables, rechunk=rechunk) for tables in zip(*all_parts, strict=True))
    return paths.filter(pl.col("way").is_first_distinct()), choices


def select_observations(observations: RouteObservations, choice_mask: pl.Series) -> RouteObservations:
    paths, choices = observations
    choices = choices.filter(choice_mask)
    return paths.filter(pl.col("way").is_in(choices["way"].implode())), choices


def add_airport_endpoints(points: pl.DataFrame, path_index: Ints, adep: Ints, ades: Ints) -> pl.Series:
    """Build a `route` column whose paths start and end at their airports, replacing any of `points` located there.

    `path_index` has one element per point. `adep` and `ades` are airport indices, one per path.
    """
    airports = get_airports()
    lat, lon = to_float_array(points["lat"]), to_float_array(points["lon"])
    is_en_route = np.ones(len(points), bool)
    for airport in (adep[path_index], ades[path_index]):
        rows = np.flatnonzero(np.abs(lat - airports.lat[airport]) < AT_AIRPORT_NM / 60)
        gap_nm = compute_distance_nm(lat[rows], lon[rows], airports.lat[airport[rows]], airports.lon[airport[rows]])
        is_en_route[rows[gap_nm < AT_AIRPORT_NM]] = False
    first_points, last_points = (
        pl.DataFrame({"lat": airports.lat[index], "lon": airports.lon[index], "name": airports.icao.gather(index)})
        for index in (adep, ades)
    )
    all_points = pl.concat([first_points, points.filter(is_en_route), last_points], how="diagonal")
    all_indices = np.concatenate([np.arange(len(adep)), path_index[is_en_route], np.arange(len(adep))])
    return nest_points(all_points[np.argsort(all_indices, kind="stable")], np.bincount(all_indices), ROUTE_POINT)


def _create_empty_observations() -> RouteObservations:
    return pl.DataFrame(schema=UNIQUE_PATH_SCHEMA), pl.DataFrame(schema=CHOICE_SCHEMA)


def _select_usable_flights(flights: pl.DataFrame) -> pl.DataFrame:
    adep = get_airports().find_indices(flights["adep"])
    ades = get_airports().find_indices(flights["ades"])
    max_levels = (pl.col(name).list.eval(pl.element().struct.field("fl")).list.max() for name in ("route", "track"))
    return flights.with_columns(
        cruise_fl=pl.coalesce("cruise_fl", *max_levels).round(0),
        departure=build_departure_time_expression(),
        adep_index=adep,
        ades_index=ades,
    ).filter(
        pl.lit((adep != UNKNOWN_AIRPORT) & (ades != UNKNOWN_AIRPORT) & (adep != ades)),
        pl.col("departure").is_not_null(),
        ~pl.col("cancelled").fill_null(False),
    )


def _extract_from_routes(flights: pl.DataFrame) -> RouteObservations:
    offsets, points = flatten_points(flights["route"])
    return _build_observations(
        flights.with_columns(tracked=False), points.select("lat", "lon", "name"), np.diff(offsets)
    )


def _extract_from_tracks(flights: pl.DataFrame) -> RouteObservations:
    airports = get_airports()
    tracks = build_track_polylines(flights["track"])
    airport_indices = flights.select("adep_index", "ades_index").to_numpy().T
    origin, destination = ((airports.lat[index], airports.lon[index]) for index in airport_indices)
    untracked_nm = compute_distance_nm(*origin, tracks.get_first(tracks.lat), tracks.get_first(tracks.lon))
    untracked_nm += compute_distance_nm(*destination, tracks.get_last(tracks.lat), tracks.get_last(tracks.lon))
    is_complete = untracked_nm <= (1 - MIN_TRACKED_FRACTION) * compute_distance_nm(*origin, *destination)
    last_seen = pl.Series(tracks.get_last(tracks.time_coordinate) * 1000).cast(pl.Int64).cast(TIME)
    flights = flights.drop("track").with_columns(known_at=pl.max_horizontal("known_at", pl.lit(last_seen)))
    simplified = tracks.filter_points(find_turning_points(tracks)).take(np.flatnonzero(is_complete))
    points = pl.DataFrame({"lat": simplified.lat, "lon": simplified.lon})
    return _build_observations(flights.with_columns(tracked=True).filter(is_complete), points, simplified.point_counts)


def _build_observations(flights: pl.DataFrame, points: pl.DataFrame, point_counts: Ints) -> RouteObservations:
    if flights.is_empty():
        return _create_empty_observations()
    adep, ades = flights["adep_index"].to_numpy(), flights["ades_index"].to_numpy()
    flights = flights.with_columns(
        way=_hash_paths(points, point_counts, adep, ades),
        adep=get_airports().icao.gather(adep),
        ades=get_airports().icao.gather(ades),
        known_at=pl.max_horizontal("known_at", "departure"),
        regulated=pl.col("ctot").is_not_null() | (pl.col("atfm_delay_min") > 0).fill_null(False),
    )
    is_first = flights["way"].is_first_distinct().to_numpy()
    path_index = np.repeat(np.arange(is_first.sum()), point_counts[is_first])
    unique_points = points.filter(np.repeat(is_first, point_counts))
    route = add_airport_endpoints(unique_points, path_index, adep[is_first], ades[is_first])
    paths = flights.select("way", "adep", "ades").filter(is_first).with_columns(route=route)
    return paths, flights.select(CHOICE_SCHEMA.names())


def _hash_paths(points: pl.DataFrame, point_counts: Ints, adep: Ints, ades: Ints) -> Ints:
    """Return a 64-bit hash per path. It is stored, so it depends only on coordinates and on no library's hash."""
    airports = get_airports()
    starts = np.cumsum(point_counts) - point_counts
    index_in_path = np.arange(len(points)) - np.repeat(starts, point_counts)
    point_hashes = _hash_rows(index_in_path, to_float_array(points["lat"]), to_float_array(points["lon"]))
    airport_hashes = _hash_rows(airports.lat[adep], airports.lon[adep], airports.lat[ades], airports.lon[ades])
    return np.add.reduceat(point_hashes, starts) + airport_hashes


def _hash_rows(*columns: np.ndarray) -> Ints:
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key = (key + np.round(column * 1e4).astype(np.int64).view(np.uint64)) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
        key ^= key >> np.uint64(29)
    return key
