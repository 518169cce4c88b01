"""Fitting of the trajectory priors to tracks that run from take-off to landing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.aircraft import get_aircraft_performance
from sectorcast.domain.flights import count_points
from sectorcast.engine.analogs.index import build_analog_index
from sectorcast.engine.trajectory.geodesy import compute_bearing_deg, compute_distance_nm
from sectorcast.engine.trajectory.priors import (
    DISTANCE_KNOTS_NM,
    LEVEL_KNOTS_FL,
    QUANTILES,
    REFERENCE_FL,
    TrajectoryPriors,
)
from sectorcast.utils.arrays import Floats
from sectorcast_train.data.archive import Block
from sectorcast_train.data.periods import Period

MIN_TRACKS = 500
MAX_TRACKS = 12_000
MIN_TRACKS_PER_TYPE = 80
MIN_SAMPLES_PER_KNOT = 30
# A track must start and end below this level.
MAX_GROUND_FL = 35
# On a longer flight the type, and not the distance, limits the cruising level.
LONG_FLIGHT_NM = 500
# A level that is first reached further out belongs to a step climb.
MAX_CLIMB_NM = 260
SPREAD_LEVEL_FL = 250
LEVEL_CHANGE_WITHIN_MIN = 40
PERSISTENCE_OPTIONS_NM = (15, 25, 40, 60, 90, 130, 200, 300)


class _LateralSamples(NamedTuple):
    """Pairs of an earlier and a later point of one track, relative to the line from the earlier one to its end."""

    along_nm: Floats
    share_left: Floats
    offset_nm: Floats
    # The sine of the angle between the heading and that line.
    drift: Floats


def fit_priors(periods: Sequence[Period]) -> TrajectoryPriors | None:
    """Return None if there are fewer than `MIN_TRACKS` usable tracks."""
    points = _load_points(periods)
    if points is None:
        return None
    climb = _find_level_crossings(points.filter(pl.col("from_start_nm") < MAX_CLIMB_NM), "from_start_nm")
    descent = _find_level_crossings(points.filter(pl.col("to_end_nm") < MAX_CLIMB_NM).reverse(), "to_end_nm")
    climb_ratios = _compute_distance_ratios(climb)
    is_descent = pl.col("minute") > pl.col("minute").filter(pl.col("fl") > pl.col("fl").max() - 10).max().over("flight")
    is_cruise = pl.col("fl") > 0.85 * pl.col("fl").max().over("flight")
    cruise = points.filter(is_cruise, pl.col("fl").diff().abs() < 2)
    level_change = (pl.col("fl").shift(-LEVEL_CHANGE_WITHIN_MIN) - pl.col("fl")).over("flight")
    changes_fl = np.append(cruise.select(level_change).drop_nulls().to_numpy(), 0)
    descent_nm = _fit_distance_curve(descent)
    remaining_nm = cruise["to_end_nm"].to_numpy() - np.interp(cruise["fl"], LEVEL_KNOTS_FL, descent_nm)
    lateral_spread_nm, persistence_nm = _fit_lateral_spread(_sample_point_pairs(points))
    cruise_fl_by_type, cruise_fl_by_distance, cruise_fl_ratios = _fit_cruise_levels(cruise)
    return TrajectoryPriors(
        climb_nm=_fit_distance_curve(climb),
        descent_nm=descent_nm,
        climb_speed=_fit_speed_curve(points.filter(~is_descent)),
        descent_speed=_fit_speed_curve(points.filter(is_descent)),
        climb_spread=round(_estimate_deviation(np.log(climb_ratios["ratio"].to_numpy())), 3),
        descent_spread=round(_estimate_deviation(np.log(_compute_distance_ratios(descent)["ratio"].to_numpy())), 3),
        climb_factor_by_type=_compute_medians_by_type(climb_ratios, "ratio"),
        cruise_fl_by_type=cruise_fl_by_type,
        cruise_fl_by_distance=cruise_fl_by_distance,
        cruise_fl_ratios=cruise_fl_ratios,
        level_changes_fl=_round_values(np.quantile(changes_fl, QUANTILES).round(-1)),
        remaining_cruise_nm=_round_values(np.quantile(remaining_nm.clip(0), QUANTILES)),
        lateral_spread_nm=lateral_spread_nm,
        heading_persistence_nm=persistence_nm,
    )


def _load_points(periods: Sequence[Period]) -> pl.DataFrame | None:
    """Return one row per flight and minute, for jets only, as the curves describe a jet."""
    tables = []
    for period in periods:
        flights = (
            Block(period.archive, [period.start_s, period.end_s], until_s=period.end_s).load_source().departed_flights
        )
        is_jet = get_aircraft_performance(flights["aircraft_type"]).cruise_fl > 0.85 * REFERENCE_FL
        flights = flights.filter(is_jet & (count_points(flights["track"]) > 1))
        tables.append(flights.sample(min(len(flights), MAX_TRACKS // len(periods)), seed=0))
    flights = pl.concat(tables)
    if len(flights) < MIN_TRACKS:
        return None
    paths = build_analog_index(flights).get_paths(np.arange(len(flights)))
    flight = paths.path_index
    start = paths.get_first(paths.lat)[flight], paths.get_first(paths.lon)[flight]
    end = paths.get_last(paths.lat)[flight], paths.get_last(paths.lon)[flight]
    is_complete = np.maximum(paths.get_first(paths.fl), paths.get_last(paths.fl)) < MAX_GROUND_FL
    is_high = np.maximum.reduceat(paths.fl, paths.offsets[:-1]) > SPREAD_LEVEL_FL
    if (is_complete & is_high).sum() < MIN_TRACKS:
        return None
    columns = {
        "flight": flight,
        "aircraft_type": flights["aircraft_type"].gather(flight),
        "cruise_kt": get_aircraft_performance(flights["aircraft_type"]).cruise_kt[flight],
        "minute": paths.time_coordinate / 60,
        "lat": paths.lat,
        "lon": paths.lon,
        "fl": paths.fl,
        "from_start_nm": compute_distance_nm(paths.lat, paths.lon, *start),
        "to_end_nm": compute_distance_nm(paths.lat, paths.lon, *end),
        "end_bearing_deg": compute_bearing_deg(paths.lat, paths.lon, *end),
    }
    return pl.DataFrame(columns).filter(is_complete[flight])


def _round_values(values: Floats) -> tuple[float, ...]:
    return tuple(np.round(values, 3).tolist())


def _estimate_deviation(values: Floats) -> float:
    """Return the standard deviation of the normal distribution with the same outer `QUANTILES` about zero."""
    return float(np.quantile(np.abs(values), 1 - 2 * QUANTILES[0]) / 1.465)


def _compute_medians_by_type(table: pl.DataFrame, column: str) -> dict[str, float]:
    medians = (
        table.drop_nulls("aircraft_type").group_by("aircraft_type").agg(pl.col(column).median().round(3), pl.len())
    )
    return dict(medians.filter(pl.col("len") >= MIN_TRACKS_PER_TYPE).drop("len").sort("aircraft_type").iter_rows())


def _find_level_crossings(points: pl.DataFrame, distance_column: str) -> pl.DataFrame:
    """Return per flight and knot the distance at which `points`, in their order, first reach the knot's level."""
    legs = points.select(
        "flight",
        "aircraft_type",
        "fl",
        nm=distance_column,
        rise_fl=pl.col("fl").diff().over("flight"),
        leg_nm=pl.col(distance_column).diff().over("flight"),
    )
    return pl.concat(
        legs.filter(pl.col("fl") >= knot_fl - 1)
        .unique("flight", keep="first", maintain_order=True)
        .select(
            "aircraft_type",
            knot_fl=pl.lit(knot_fl),
            nm=pl.col("nm") - (pl.col("fl") - knot_fl) / pl.col("rise_fl") * pl.col("leg_nm"),
        )
        .drop_nulls("nm")
        for knot_fl in LEVEL_KNOTS_FL[1:]
    )


def _fit_distance_curve(crossings: pl.DataFrame) -> tuple[float, ...]:
    """Return the median distance per knot. Its slope is kept from falling, as only light aircraft reach high levels."""
    medians = (
        crossings.group_by("knot_fl").agg(pl.col("nm").median(), pl.len()).filter(pl.col("len") >= MIN_SAMPLES_PER_KNOT)
    )
    medians = medians.sort("knot_fl")
    distance_nm = np.interp(LEVEL_KNOTS_FL, [0, *medians["knot_fl"]], [0, *medians["nm"]])
    steps_nm = np.maximum(np.diff(distance_nm), 1)
    is_high = LEVEL_KNOTS_FL[1:] >= 350
    steps_nm[is_high] = np.maximum.accumulate(np.maximum(steps_nm[is_high], steps_nm[~is_high][-1]))
    return _round_values(np.append(0, steps_nm.cumsum()))


def _compute_distance_ratios(crossings: pl.DataFrame) -> pl.DataFrame:
    at_level = crossings.filter(pl.col("knot_fl") == SPREAD_LEVEL_FL, pl.col("nm") > 0)
    return at_level.select("aircraft_type", ratio=pl.col("nm") / pl.col("nm").median())


def _fit_speed_curve(points: pl.DataFrame) -> tuple[float, ...]:
    """Return per knot the mean progress towards the destination, relative to the type's cruising speed."""
    speed = -pl.col("to_end_nm").diff().over("flight") * 60 / pl.col("cruise_kt")
    step_fl = LEVEL_KNOTS_FL[1]
    groups = points.select(knot_fl=(pl.col("fl") / step_fl).round() * step_fl, speed=speed).group_by("knot_fl")
    means = groups.agg(pl.col("speed").mean(), pl.len()).filter(pl.col("len") >= MIN_SAMPLES_PER_KNOT).sort("knot_fl")
    return _round_values(np.maximum.accumulate(np.interp(LEVEL_KNOTS_FL, means["knot_fl"], means["speed"]).clip(0.2)))


def _fit_cruise_levels(cruise: pl.DataFrame) -> tuple[dict[str, float], tuple[float, ...], tuple[float, ...]]:
    flights = cruise.group_by("flight", maintain_order=True).agg(
        pl.col("aircraft_type").first(),
        pl.col("fl").median(),
        length_nm=(pl.col("from_start_nm") + pl.col("to_end_nm")).min(),
    )
    by_type = _compute_medians_by_type(flights.filter(pl.col("length_nm") > LONG_FLIGHT_NM), "fl")
    length_nm = flights["length_nm"].to_numpy()
    level_fl = flights["fl"].to_numpy()
    # Knots without data follow the three-to-one rule, for a climb and a descent over 3/4 of the distance.
    by_distance = np.minimum(DISTANCE_KNOTS_NM * 1.125 + 50, LEVEL_KNOTS_FL[-1])
    for knot, knot_nm in enumerate(DISTANCE_KNOTS_NM[DISTANCE_KNOTS_NM < LONG_FLIGHT_NM]):
        is_near = np.abs(length_nm - knot_nm) < 0.2 * knot_nm
        if is_near.sum() >= MIN_SAMPLES_PER_KNOT:
            by_distance[knot] = np.median(level_fl[is_near])
    by_distance = np.maximum.accumulate(by_distance)
    type_fl = flights["aircraft_type"].replace_strict(by_type, default=None, return_dtype=pl.Float64).to_numpy()
    ratios = level_fl / np.minimum(type_fl, np.interp(length_nm, DISTANCE_KNOTS_NM, by_distance))
    return by_type, _round_values(by_distance), _round_values(np.nanquantile(np.append(ratios, 1), QUANTILES))


def _sample_point_pairs(points: pl.DataFrame) -> _LateralSamples:
    rng = np.random.default_rng(0)
    flight, lat, lon, to_end_nm, end_bearing_deg = (
        points[name].to_numpy() for name in ("flight", "lat", "lon", "to_end_nm", "end_bearing_deg")
    )
    earlier = rng.integers(2, len(points), 300_000)
    later = np.minimum(earlier + np.exp(rng.uniform(0, np.log(200), len(earlier))).astype(int), len(points) - 1)
    is_valid = (flight[earlier - 2] == flight[later]) & (to_end_nm[earlier] > 1)
    earlier = earlier[is_valid]
    later = later[is_valid]
    heading_deg = compute_bearing_deg(lat[earlier], lon[earlier], lat[earlier - 2], lon[earlier - 2]) + 180
    angle_rad = np.radians(
        compute_bearing_deg(lat[earlier], lon[earlier], lat[later], lon[later]) - end_bearing_deg[earlier]
    )
    distance_nm = compute_distance_nm(lat[earlier], lon[earlier], lat[later], lon[later])
    along_nm = (distance_nm * np.cos(angle_rad)).clip(0, to_end_nm[earlier])
    drift = np.sin(np.radians(heading_deg - end_bearing_deg[earlier]))
    return _LateralSamples(along_nm, 1 - along_nm / to_end_nm[earlier], distance_nm * np.sin(angle_rad), drift)


def _fit_lateral_spread(samples: _LateralSamples) -> tuple[tuple[float, ...], float]:
    def compute_residuals_nm(persistence_nm: float) -> Floats:
        drift_nm = samples.drift * persistence_nm * -np.expm1(-samples.along_nm / persistence_nm) * samples.share_left
        return samples.offset_nm - drift_nm

    persistence_nm = min(
        PERSISTENCE_OPTIONS_NM, key=lambda option: np.sqrt(np.abs(compute_residuals_nm(option))).mean()
    )
    residuals_nm = compute_residuals_nm(persistence_nm)
    position_nm = samples.along_nm * samples.share_left
    spread_nm = np.zeros(len(DISTANCE_KNOTS_NM))
    for knot, knot_nm in enumerate(DISTANCE_KNOTS_NM):
        is_near = np.abs(position_nm - knot_nm) < 0.2 * knot_nm
        if is_near.sum() >= MIN_SAMPLES_PER_KNOT:
            spread_nm[knot] = _estimate_deviation(residuals_nm[is_near])
    return _round_values(np.maximum.accumulate(spread_nm)), float(persistence_nm)
