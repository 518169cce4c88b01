"""The routes available between pairs of airports, and their attributes that do not depend on the flight."""

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flights import ROUTE_POINT, flatten_points, normalize_flight_table
from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.engine.routes.charges import ZoneDistances, compute_chargeable_distances
from sectorcast.engine.routes.lateral_priors import GREAT_CIRCLE, GREAT_CIRCLE_SHARE, build_prior_arcs
from sectorcast.engine.routes.observations import add_airport_endpoints
from sectorcast.engine.routes.variants import get_route_variants
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.engine.trajectory.polylines import Polylines, build_route_polylines
from sectorcast.engine.trajectory.trajectories import Trajectories, build_trajectories
from sectorcast.schemas.route_choice import Candidate
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan, compute_offsets, expand_ranges, to_float_array
from sectorcast.utils.errors import Rejected
from sectorcast.utils.memory_cache import memoize
from sectorcast.utils.units import to_datetime

MAX_CANDIDATES_PER_PAIR = 100
# The attributes that a caller's candidate may provide in place of the computed values.
PROVIDED_ATTRIBUTES = ("length_nm", "charges_eur", "flying_min", "sectors", "p_regulated")
_CANDIDATE_SCHEMA = pl.Schema(
    {"airport_pair": pl.Int64(), "id": pl.String(), "route": pl.List(ROUTE_POINT), "closed": pl.Boolean()}
    | dict.fromkeys(PROVIDED_ATTRIBUTES, pl.Float64())
)


@dataclass(frozen=True, eq=False)
class ChoiceSet:
    """Airport pair `i` has the rows `offsets[i]:offsets[i + 1]` of `routes`.

    `routes` has `id`, `adep`, `ades`, `route`, `closed` and the `PROVIDED_ATTRIBUTES`. Its `corridor` is the id of the
    route of which a row is a variant (null for an outlier), `catalogue_route` is that route's index in the catalogue or
    -1, and `prior_share` is set on a pair without history. `city_pair` is each airport pair's catalogue index, or -1.
    """

    offsets: Ints
    city_pair: Ints
    routes: pl.DataFrame
    rejected: tuple[Rejected, ...]

    @property
    def nbytes(self) -> int:
        """An estimate that includes the three cached properties that may each copy the points of `routes`."""
        return 4 * int(self.routes.estimated_size())

    @cached_property
    def paths(self) -> Polylines:
        return build_route_polylines(self.routes["route"])

    @cached_property
    def direct_nm(self) -> Floats:
        paths = self.paths
        return compute_distance_nm(
            paths.get_first(paths.lat), paths.get_first(paths.lon), paths.get_last(paths.lat), paths.get_last(paths.lon)
        )

    @cached_property
    def flights(self) -> pl.DataFrame:
        """One flight per route, with no id and the default aircraft type."""
        return normalize_flight_table(self.routes.select("adep", "ades", "route", eobt=pl.lit(to_datetime(0))))

    @cached_property
    def trajectories(self) -> Trajectories:
        return build_trajectories(self.flights)

    def override_attribute(self, name: str, route: Ints, computed: Floats) -> Floats:
        """For each row in `route`, return the value of `name` that the caller provided, or else `computed`."""
        provided = self.routes[name]
        if provided.null_count() == len(provided):
            return computed
        return coalesce_nan(to_float_array(provided)[route], computed)


def build_choice_set(
    catalogue: Catalogue,
    adep: Ints,
    ades: Ints,
    candidates: Sequence[Candidate],
    lateral_spread_nm: tuple[float, ...] | None,
) -> tuple[ChoiceSet, Ints]:
    """Return the choice set for flights between these airport indices, and each flight's airport pair in it.

    Without `lateral_spread_nm` (see `TrajectoryPriors`) it has one route per corridor, and no variants.
    """
    pair_keys, airport_pair = np.unique(_encode_airport_pairs(adep, ades), return_inverse=True)
    return _build_for_pairs(catalogue, pair_keys, tuple(candidates), lateral_spread_nm), airport_pair


def _build_geometry_key(choice_set: ChoiceSet, airspace: Airspace) -> Hashable:
    return weakref.ref(choice_set), airspace.version


@memoize(max_entries=8, key=_build_geometry_key)
def get_zone_distances(choice_set: ChoiceSet, zones: Airspace) -> ZoneDistances:
    return compute_chargeable_distances(zones, choice_set.paths)


@memoize(max_entries=8, key=_build_geometry_key)
def count_sectors_crossed(choice_set: ChoiceSet, airspace: Airspace) -> Floats:
    profile = compute_sector_profile(airspace, choice_set.trajectories)
    return np.bincount(profile.flight[~profile.is_reentry], minlength=len(choice_set.routes)).astype(float)


def _encode_airport_pairs(adep: Ints, ades: Ints) -> Ints:
    is_unknown = (adep == UNKNOWN_AIRPORT) | (ades == UNKNOWN_AIRPORT)
    return np.where(is_unknown, UNKNOWN_AIRPORT, adep * len(get_airports().lat) + ades).astype(np.int64)


@memoize(max_entries=8, key=lambda catalogue, keys, *arguments: (catalogue.version, keys.tobytes(), *arguments))
def _build_for_pairs(
    catalogue: Catalogue,
    pair_keys: Ints,
    candidates: tuple[Candidate, ...],
    lateral_spread_nm: tuple[float, ...] | None,
) -> ChoiceSet:
    icao_codes = get_airports().icao
    is_unknown = pair_keys == UNKNOWN_AIRPORT
    adep, ades = (np.where(is_unknown, UNKNOWN_AIRPORT, end) for end in np.divmod(pair_keys, len(get_airports().lat)))
    city_pair = catalogue.find_pair_indices(catalogue.get_pair_names(icao_codes.gather(adep), icao_codes.gather(ades)))
    known = _list_known_routes(catalogue, city_pair, include_variants=lateral_spread_nm is not None)
    provided, rejected = _validate_candidates(candidates, pair_keys, known)
    routes = known.join(
        provided, on=["airport_pair", "id"], how="full", coalesce=True, suffix="_provided", maintain_order="left_right"
    )
    routes = routes.with_columns(route=pl.coalesce("route_provided", "route")).drop("route_provided")
    if len(provided):
        routes = _extend_candidates_to_variants(routes, known)
    pairs_without_route = np.setdiff1d(np.flatnonzero(~is_unknown), routes["airport_pair"].to_numpy())
    default_routes = _list_default_routes(pairs_without_route, adep, ades, lateral_spread_nm)
    routes = pl.concat([routes, default_routes], how="diagonal").sort("airport_pair", maintain_order=True)

    airport_pair = routes["airport_pair"].to_numpy()
    point_offsets, points = flatten_points(routes["route"])
    point_route = np.repeat(np.arange(len(routes)), np.diff(point_offsets))
    routes = routes.with_columns(
        pl.col("closed").fill_null(False),
        pl.col("catalogue_route").fill_null(-1),
        adep=icao_codes.gather(adep[airport_pair]),
        ades=icao_codes.gather(ades[airport_pair]),
        route=add_airport_endpoints(points, point_route, adep[airport_pair], ades[airport_pair]),
    )
    offsets = compute_offsets(np.bincount(airport_pair, minlength=len(pair_keys)))
    return ChoiceSet(offsets, city_pair, routes.drop("airport_pair"), rejected)


def _list_known_routes(catalogue: Catalogue, city_pair: Ints, include_variants: bool) -> pl.DataFrame:
    if include_variants:
        variants = get_route_variants(catalogue)
        routes, offsets = variants.routes, variants.route_offsets
    else:
        routes = catalogue.routes.with_columns(corridor="id", catalogue_route=pl.int_range(pl.len()))
        offsets = catalogue.route_offsets
    airport_pair, rows = expand_ranges(offsets[city_pair], np.append(np.diff(offsets), 0)[city_pair])
    # Drop a catalogue route's own airports, which may be other airports of the same cities.
    en_route_points = pl.col("route").list.slice(1, pl.col("route").list.len() - 2)
    return routes[rows].select(
        "id", "corridor", "catalogue_route", en_route_points, airport_pair=pl.Series(airport_pair)
    )


def _extend_candidates_to_variants(routes: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """A new route is its own corridor. What a candidate states for a corridor also holds for its variants."""
    is_new = pl.int_range(pl.len()) >= len(known)
    routes = routes.with_columns(corridor=pl.when(is_new).then("id").otherwise("corridor"))
    is_corridor = pl.col("id") == pl.col("corridor")
    return routes.with_columns(
        pl.coalesce(name, pl.col(name).filter(is_corridor).first().over("airport_pair", "corridor"))
        for name in ("closed", *PROVIDED_ATTRIBUTES)
    )


def _list_default_routes(
    airport_pairs: Ints, adep: Ints, ades: Ints, lateral_spread_nm: tuple[float, ...] | None
) -> pl.DataFrame:
    """Return the routes for `airport_pairs`, which have no other. They index `adep` and `ades`."""
    routes = pl.DataFrame({"airport_pair": airport_pairs})
    routes = routes.with_columns(id=pl.lit(GREAT_CIRCLE), prior_share=GREAT_CIRCLE_SHARE)
    if lateral_spread_nm is not None and len(airport_pairs):
        arcs = build_prior_arcs(adep[airport_pairs], ades[airport_pairs], lateral_spread_nm)
        arcs = arcs.with_columns(airport_pair=airport_pairs[arcs["index"].to_numpy()]).drop("index")
        routes = pl.concat([routes, arcs], how="diagonal")
    return routes.with_columns(corridor=pl.lit(GREAT_CIRCLE))


def _validate_candidates(
    candidates: Sequence[Candidate], pair_keys: Ints, known: pl.DataFrame
) -> tuple[pl.DataFrame, tuple[Rejected, ...]]:
    """Return the valid candidates for the requested airport pairs, and the rejected ones."""
    known_ids = set(known.select("airport_pair", "id").iter_rows()) if candidates else set()
    pair_by_key = {key: index for index, key in enumerate(pair_keys.tolist())}
    accepted_ids_by_key: dict[int, set[str]] = {}
    rows = []
    rejected = []
    for index, candidate in enumerate(candidates):
        adep, ades = (np.array(get_airports().find_index(code)) for code in (candidate.adep, candidate.ades))
        key = int(_encode_airport_pairs(adep, ades))
        accepted_ids = accepted_ids_by_key.setdefault(key, set())
        has_geometry = candidate.route is not None or candidate.id == GREAT_CIRCLE
        if key == UNKNOWN_AIRPORT:
            reason = "adep or ades: not a known ICAO or IATA airport"
        elif key not in pair_by_key:
            continue
        elif candidate.id in accepted_ids:
            reason = "id: an earlier candidate between these airports has the same id"
        elif len(accepted_ids) == MAX_CANDIDATES_PER_PAIR:
            reason = f"more than {MAX_CANDIDATES_PER_PAIR} candidates between these airports"
        elif not has_geometry and (pair_by_key[key], candidate.id) not in known_ids:
            reason = "route: missing, and no known route between these airports has this id"
        else:
            accepted_ids.add(candidate.id)
            points = None if candidate.route is None else [msgspec.structs.asdict(point) for point in candidate.route]
            attributes = (getattr(candidate, name) for name in PROVIDED_ATTRIBUTES)
            rows.append((pair_by_key[key], candidate.id, points, candidate.closed, *attributes))
            continue
        rejected.append(Rejected(index, candidate.id, reason, "candidates"))
    return pl.DataFrame(rows, _CANDIDATE_SCHEMA, orient="row"), tuple(rejected)
