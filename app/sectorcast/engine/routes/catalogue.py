"""The route catalogue: the clustered routes of each city pair, and the observed route choices."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.engine.routes.cluster_ids import assign_route_ids
from sectorcast.engine.routes.clustering import NO_CLUSTER, find_clusters, find_nearest_shapes
from sectorcast.engine.routes.lateral_offsets import compute_lateral_offsets_nm
from sectorcast.engine.routes.observations import (
    CHOICE_SCHEMA,
    UNIQUE_PATH_SCHEMA,
    RouteObservations,
    extract_route_observations,
)
from sectorcast.engine.trajectory.geodesy import to_unit_vectors
from sectorcast.engine.trajectory.polylines import build_route_polylines
from sectorcast.utils.arrays import Bools, Floats, Ints, compute_offsets
from sectorcast.utils.errors import InputError
from sectorcast.utils.memory_cache import memoize
from sectorcast.utils.units import EARTH_RADIUS_NM, TIME, to_datetime

FORMAT_VERSION = 1
# Sorted pairs of ICAO airport code and city name.
Cities = tuple[tuple[str, str], ...]


class _SerializedCatalogue(msgspec.Struct):
    format: int
    cities: Cities = ()
    # Both tables are Parquet.
    unique_paths: bytes = msgspec.field(default=b"", name="ways")
    choices: bytes = b""


@dataclass(frozen=True)
class _RouteTables:
    """Compared by `version`, a digest of the content that is stable only within one process."""

    cities: Cities
    unique_paths: pl.DataFrame = field(compare=False)
    choices: pl.DataFrame = field(compare=False)
    version: str = field(init=False)

    def __post_init__(self) -> None:
        digest = hashlib.sha256(repr(self.cities).encode())
        point_names = self.unique_paths["route"].explode(empty_as_null=False).struct.field("name").to_frame()
        for table in (self.unique_paths.drop("route"), point_names, self.choices):
            digest.update(table.hash_rows().to_numpy().tobytes())
        object.__setattr__(self, "version", digest.hexdigest()[:16])

    def get_pair_names(self, adep: pl.Series, ades: pl.Series) -> pl.Series:
        """Return the city pair of each pair of ICAO codes. An airport that is not in `cities` is its own city."""
        city_by_airport = dict(self.cities)
        return (adep.replace(city_by_airport) + "-" + ades.replace(city_by_airport)).alias("pair")

    def compute_shapes(self, paths: pl.DataFrame) -> tuple[Floats, Floats]:
        """Return the lateral offsets [paths, stations] and the great-circle distances, in NM.

        `paths` has `adep`, `ades` and `route`. A city is located at its alphabetically first airport.
        """
        airports = get_airports()
        airport_by_city = {city: airport for airport, city in sorted(self.cities, reverse=True)}
        reference_airport = {airport: airport_by_city[city] for airport, city in self.cities}
        indices = (airports.find_indices(paths[column].replace(reference_airport)) for column in ("adep", "ades"))
        origin, destination = (to_unit_vectors(airports.lat[index], airports.lon[index]) for index in indices)
        direct_nm = np.arccos((origin * destination).sum(axis=1).clip(-1, 1)) * EARTH_RADIUS_NM
        return compute_lateral_offsets_nm(build_route_polylines(paths["route"]), origin, destination), direct_nm


class Catalogue(_RouteTables):
    """A fitted catalogue. Immutable: each update returns a new one.

    `unique_paths` has the `UNIQUE_PATH_SCHEMA` columns, sorted by `pair`, and also `flights` (a count), `radius_nm`,
    `represents` (true for a cluster's representative) and `route_id` (null for an outlier).
    `choices` has the `CHOICE_SCHEMA` columns and one row per flight, sorted by departure time.
    """

    @cached_property
    def routes(self) -> pl.DataFrame:
        """One row per cluster: `pair`, `id`, `flights`, and its representative's `adep`, `ades` and `route`."""
        flight_count = pl.col("flights").sum().over("route_id")
        representatives = self.unique_paths.with_columns(flight_count).filter("represents")
        routes = representatives.select("pair", pl.col("route_id").alias("id"), "flights", "adep", "ades", "route")
        return routes.sort("pair", "id")

    @cached_property
    def pairs(self) -> pl.Series:
        """The sorted city pair names. Pair indices refer to this series."""
        return self.unique_paths["pair"].unique(maintain_order=True)

    @cached_property
    def route_offsets(self) -> Ints:
        """Pair `i` has the rows `route_offsets[i]:route_offsets[i + 1]` of `routes`."""
        return compute_offsets(np.bincount(self.find_pair_indices(self.routes["pair"]), minlength=len(self.pairs)))

    @cached_property
    def choice_indices(self) -> tuple[Ints, Ints]:
        """Per row of `choices`: its pair index, and its row in `routes` or `NO_CLUSTER`."""
        path = _find_indices(self.choices["way"], self.unique_paths["way"])
        pair_by_path = self.find_pair_indices(self.unique_paths["pair"])
        route_by_path = _find_indices(self.unique_paths["route_id"], self.routes["id"])
        return pair_by_path[path], route_by_path[path]

    @cached_property
    def is_tracked_pair(self) -> Bools:
        """Per pair, whether most of its paths are flown tracks. A trailing False serves the pair index -1."""
        votes = np.where(self.choices["tracked"].to_numpy(), 1, -1)
        return np.bincount(self.choice_indices[0], votes, len(self.pairs) + 1) > 0

    def estimate_cruise_fl(self, flights: pl.DataFrame) -> pl.Series:
        """Return each callsign's latest cruising level on its city pair, or else the pair's median level."""
        by_callsign, by_pair = self._cruise_levels
        pair = self.find_pair_indices(self.get_pair_names(flights["adep"], flights["ades"]))
        levels = (
            flights.select("callsign", pair=pair)
            .join(by_callsign, ["pair", "callsign"], "left", maintain_order="left")
            .join(by_pair, "pair", "left", maintain_order="left")
        )
        return levels.select(pl.coalesce("last", "median")).to_series()

    @cached_property
    def _cruise_levels(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        level = pl.col("cruise_fl")
        choices = self.choices.select("callsign", level, pair=self.choice_indices[0]).drop_nulls("cruise_fl")
        by_callsign = choices.group_by("pair", "callsign").agg(last=level.last())
        by_pair = choices.group_by("pair").agg(median=level.quantile(0.5))
        return by_callsign, by_pair

    def find_pair_indices(self, names: pl.Series) -> Ints:
        """Return -1 for a pair without observations."""
        return _find_indices(names, self.pairs)

    def add_flights(self, flights: pl.DataFrame) -> Catalogue:
        """Refit with `flights` added. A flight replaces an earlier one with its id, and removes it if cancelled."""
        return self.add_observations(extract_route_observations(flights), flights["id"].filter(flights["cancelled"]))

    def add_observations(self, observations: RouteObservations, removed_ids: pl.Series | None = None) -> Catalogue:
        """Refit with `observations` added and the flights `removed_ids` removed. The last choice with an id counts."""
        paths, choices = observations
        replaced_ids = choices["id"] if removed_ids is None else pl.concat([choices["id"], removed_ids])
        return self._update(~self.choices["id"].is_in(replaced_ids.implode()), paths, choices)

    def select_known_before(self, as_of_s: float) -> Catalogue:
        """Refit on the flights that had departed, and whose path was known, before `as_of_s`."""
        return self._filter_choices(self.choices["known_at"] < to_datetime(as_of_s))

    def select_since(self, start_s: float) -> Catalogue:
        """Refit without the flights that departed before `start_s`, to bound a catalogue that grows daily."""
        is_recent = pl.col("departure") >= pl.lit(to_datetime(start_s), TIME)
        return self._filter_choices(self.choices.select(is_recent).to_series())

    def classify(self, flights: pl.DataFrame) -> pl.DataFrame:
        """Return `id` and `route_id` for the flights that have a usable route or track.

        `route_id` is that of the nearest catalogued path, or null if that is further away than the cluster radius.
        """
        paths, choices = extract_route_observations(flights)
        pair = self.find_pair_indices(self.get_pair_names(paths["adep"], paths["ades"]))
        # The appended zero gives the pair index -1 an empty range.
        offsets = np.append(compute_offsets(np.bincount(self.find_pair_indices(self.unique_paths["pair"]))), 0)
        stops = np.where(pair < 0, 0, offsets[pair + 1])
        shapes_nm, _ = self.compute_shapes(paths)
        known_shapes_nm, _ = self.compute_shapes(self.unique_paths)
        nearest_row, distance_nm = find_nearest_shapes(shapes_nm, known_shapes_nm, offsets[pair], stops)
        nearest = self.unique_paths.select(
            pl.col("route_id", "radius_nm").gather(pl.Series(nearest_row).replace(-1, None))
        )
        labels = nearest.select(way=paths["way"], route_id=pl.when(pl.col("radius_nm") >= distance_nm).then("route_id"))
        return choices.join(labels, on="way", maintain_order="left").select("id", "route_id")

    def to_bytes(self) -> bytes:
        tables = _encode_parquet(self.unique_paths), _encode_parquet(self.choices)
        return msgspec.msgpack.encode(_SerializedCatalogue(FORMAT_VERSION, self.cities, *tables))

    def _filter_choices(self, is_kept: pl.Series) -> Catalogue:
        return self._update(is_kept, pl.DataFrame(schema=UNIQUE_PATH_SCHEMA), self.choices.clear())

    def _update(self, is_kept: pl.Series, new_paths: pl.DataFrame, new_choices: pl.DataFrame) -> Catalogue:
        """Keep the choices in `is_kept` and add the new ones. Only the affected city pairs are refitted."""
        if is_kept.all() and new_choices.is_empty():
            return self
        has_removed_choice = pl.col("way").is_in(self.choices["way"].filter(~is_kept).implode())
        reduced_pairs = self.unique_paths.select(pl.col("pair").filter(has_removed_choice)).to_series()
        affected_pairs = pl.concat([reduced_pairs, self.get_pair_names(new_paths["adep"], new_paths["ades"])])
        old_paths = self.unique_paths.filter(pl.col("pair").is_in(affected_pairs.implode()))
        old_choices = self.choices.filter(is_kept, pl.col("way").is_in(old_paths["way"].implode()))
        paths = pl.concat([new_paths, old_paths.select(UNIQUE_PATH_SCHEMA.names())])
        return _refit_pairs(self, _RouteTables(self.cities, paths, pl.concat([old_choices, new_choices])))


def build_catalogue(
    flights: pl.DataFrame | None = None, cities: Mapping[str, str] | None = None, previous: Catalogue | None = None
) -> Catalogue:
    """Fit a catalogue to the routes or tracks of `flights`.

    `cities` maps airport codes to city names. `previous` is used only to keep route ids stable.
    """
    paths, choices = extract_route_observations(create_empty_flight_table() if flights is None else flights)
    return _fit_catalogue(_RouteTables(_normalize_cities(cities or {}), paths, choices), previous)


@cache
def get_empty_catalogue() -> Catalogue:
    return build_catalogue()


@memoize(max_entries=2)
def decode_catalogue(content: bytes) -> Catalogue:
    """The inverse of `Catalogue.to_bytes`."""
    try:
        stored = msgspec.msgpack.decode(content, type=_SerializedCatalogue)
        if stored.format != FORMAT_VERSION:
            raise InputError(f"unsupported format {stored.format}; this release reads {FORMAT_VERSION}", "catalogue")
        # A catalogue that was stored without `tracked` is served as one of filed routes.
        choices = pl.read_parquet(stored.choices).match_to_schema(
            CHOICE_SCHEMA, missing_columns={"tracked": pl.lit(False)}
        )
        return Catalogue(stored.cities, pl.read_parquet(stored.unique_paths), choices)
    except (msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the route catalogue is truncated or corrupt: {error}", "catalogue") from None


def _normalize_cities(cities: Mapping[str, str]) -> Cities:
    city_by_icao = {}
    for code, city in cities.items():
        index = get_airports().find_index(code)
        if index == UNKNOWN_AIRPORT:
            raise InputError(f"{code[:40]!r} is not a known ICAO or IATA airport", "cities")
        city_by_icao[get_airports().icao[index]] = city
    return tuple(sorted(city_by_icao.items()))


@memoize(max_entries=4, key=lambda previous, observations: (previous.version, observations.version))
def _refit_pairs(previous: Catalogue, observations: _RouteTables) -> Catalogue:
    """Replace everything that `previous` holds about the city pairs in `observations`."""
    fitted = _fit_catalogue(observations, previous)
    is_unaffected = ~pl.col("way").is_in(observations.unique_paths["way"].implode())
    paths = pl.concat([previous.unique_paths.filter(is_unaffected), fitted.unique_paths]).sort("pair", "way")
    choices = pl.concat([previous.choices.filter(is_unaffected), fitted.choices]).sort("departure", "id")
    return Catalogue(previous.cities, paths, choices)


@memoize(max_entries=4, key=lambda observations, previous: (observations.version, previous and previous.version))
def _fit_catalogue(observations: _RouteTables, previous: Catalogue | None) -> Catalogue:
    choices = observations.choices.unique("id", keep="last").sort("departure", "id")
    paths = observations.unique_paths.filter(pl.col("way").is_first_distinct())
    paths = paths.join(choices.group_by("way").len("flights"), on="way")
    paths = paths.with_columns(observations.get_pair_names(paths["adep"], paths["ades"])).sort("pair", "way")
    shapes_nm, direct_nm = observations.compute_shapes(paths)
    paths_per_pair = paths["pair"].rle().struct.field("len").to_numpy().astype(np.int64)
    offsets = compute_offsets(paths_per_pair)
    clusters = find_clusters(offsets, shapes_nm, paths["flights"].to_numpy().astype(float), direct_nm[offsets[:-1]])
    is_representative = clusters.representative == np.arange(len(paths))
    paths = paths.with_columns(represents=is_representative, radius_nm=np.repeat(clusters.radius_nm, paths_per_pair))

    old_routes = pl.DataFrame(schema={"pair": pl.String, "id": pl.String})
    old_shapes_nm = shapes_nm[:0]
    if previous:
        old_routes = previous.routes.join(paths, "pair", "semi", maintain_order="left")
        old_shapes_nm, _ = previous.compute_shapes(old_routes)
    ids = assign_route_ids(paths.filter(is_representative), shapes_nm[is_representative], old_routes, old_shapes_nm)
    route_index = pl.Series(np.cumsum(is_representative)[clusters.representative] - 1)
    route_id = ids.gather(route_index.set(pl.Series(clusters.representative == NO_CLUSTER), None))
    return Catalogue(observations.cities, paths.with_columns(route_id=route_id), choices)


def _find_indices(values: pl.Series, unique_values: pl.Series) -> Ints:
    """Return the index of each of `values` in `unique_values`, or -1."""
    indexed = unique_values.alias("value").to_frame().with_row_index()
    matches = values.alias("value").to_frame().join(indexed, on="value", how="left", maintain_order="left")
    return matches["index"].cast(pl.Int64).fill_null(-1).to_numpy()


def _encode_parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()
