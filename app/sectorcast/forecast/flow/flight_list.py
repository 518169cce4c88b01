"""The flights that make up one sector's count in one time window."""

import numpy as np
import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.demand.counts import Windows, find_entry_windows, find_occupancy_windows
from sectorcast.engine.demand.probabilistic import compute_overlap_probability
from sectorcast.engine.sectors.sector_profile import SectorProfile, compute_path_profile, compute_sector_profile
from sectorcast.engine.trajectory.positions import build_whole_paths
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.flow.visits import VisitForecast
from sectorcast.forecast.trajectories.ensemble import Ensemble
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan
from sectorcast.utils.units import to_times

MIN_PROBABILITY = 0.02


def list_sector_flights(
    context: ForecastContext, airspace: Airspace, sector: int, window: Windows, visits: VisitForecast | None
) -> pl.DataFrame:
    """Return one row per flight, where `flight` is its row in `context`.

    `enters` and `inside` say whether the deterministic count includes it. `p_enters` and `p_inside` are the
    probabilities, null without `visits`. `enter` and `leave` are the times of its most relevant crossing: the one in
    the deterministic count, or else the likeliest. `entry_fl` is its expected level on entry.
    """
    planned = visits.planned if visits else compute_sector_profile(airspace, context.alternative_trajectories)
    tables = [_list_counted_visits(context, planned.select_rows(planned.sector == sector), window)]
    if visits:
        tables.append(_list_possible_visits(visits, sector, window))
    alternative = pl.col("alternative")
    probability = pl.col("p_enters", "p_inside")
    table = pl.concat(tables)
    table = (
        table.with_columns(flight=context.alternatives.flight[table["alternative"].to_numpy()])
        .sort("enters", "inside", "p_inside", descending=True)
        .group_by("flight")
        .agg(
            alternative.first(),
            pl.col("enter", "leave").first(),
            pl.col("enters", "inside").any(),
            probability.sum().clip(0, 1).round(3),
        )
        .filter(pl.col("inside") | (pl.col("p_inside") >= MIN_PROBABILITY))
    )
    alternatives = table["alternative"].to_numpy()
    ensemble = context.get_ensemble(airspace, window.end_s) if visits else None
    entry_fl = _estimate_entry_levels(context, ensemble, airspace, sector, alternatives, table["enter"].to_numpy())
    anchor_s = pl.Series(context.alternative_trajectories.anchor_s[alternatives])
    return table.select(
        "flight",
        to_times((pl.col("enter", "leave") + anchor_s).round()),
        "enters",
        "inside",
        pl.when(visits is not None).then(probability),
        entry_fl=pl.Series(entry_fl.round(), nan_to_null=True),
        airborne=pl.Series(context.status.airborne[table["flight"].to_numpy()]),
    ).sort("enter", "flight")


def _list_counted_visits(context: ForecastContext, profile: SectorProfile, window: Windows) -> pl.DataFrame:
    # The deterministic count includes each flight once, on its primary route.
    profile = profile.select_rows(profile.flight < len(context.flights))
    entry_windows = find_entry_windows(profile, context.trajectories.anchor_s, window)
    occupancy_windows = find_occupancy_windows(profile, context.trajectories.anchor_s, window)
    return pl.DataFrame(
        {"alternative": profile.flight, "enter": profile.entry_s, "leave": profile.exit_s}
    ).with_columns(
        enters=entry_windows.stop > entry_windows.first,
        inside=occupancy_windows.stop > occupancy_windows.first,
        p_enters=0.0,
        p_inside=0.0,
    )


def _list_possible_visits(visits: VisitForecast, sector: int, window: Windows) -> pl.DataFrame:
    profile = visits.profile.select_rows(visits.profile.sector == sector)
    timing = visits.timing.timing
    start_s = np.full(len(profile.flight), window.start_s)
    end_s = np.full(len(profile.flight), window.end_s)
    return pl.DataFrame(
        {"alternative": profile.flight, "enter": profile.entry_s, "leave": profile.exit_s}
    ).with_columns(
        enters=False,
        inside=False,
        p_enters=compute_overlap_probability(profile._replace(exit_s=profile.entry_s), timing, start_s, end_s),
        p_inside=compute_overlap_probability(profile, timing, start_s, end_s),
    )


def _estimate_entry_levels(
    context: ForecastContext,
    ensemble: Ensemble | None,
    airspace: Airspace,
    sector: int,
    alternatives: Ints,
    entry_s: Floats,
) -> Floats:
    """`entry_s` counts from each alternative's anchor. An entry that lies ahead gets the mean over the ensemble."""
    trajectories = context.alternative_trajectories
    paths = build_whole_paths(trajectories, alternatives)
    level_fl = paths.interpolate_levels(np.arange(len(alternatives)), entry_s)
    if ensemble:
        members, paths = ensemble.build_paths(alternatives[entry_s >= 0])
        profile = compute_path_profile(airspace, paths)
        profile = profile.select_rows((profile.sector == sector) & (profile.exit_s > 0))
        member_fl = paths.interpolate_levels(profile.flight, profile.entry_s.clip(0))
        owner = members.flight[profile.flight]
        weight = members.weights[profile.flight].mean(axis=1)
        total_weight = np.bincount(owner, weight, len(trajectories))[alternatives]
        total_fl = np.bincount(owner, weight * member_fl, len(trajectories))[alternatives]
        level_fl = coalesce_nan(total_fl / np.where(total_weight > 0, total_weight, np.nan), level_fl)
    return level_fl.clip(airspace.sectors[sector].floor_fl, airspace.sectors[sector].ceiling_fl)
