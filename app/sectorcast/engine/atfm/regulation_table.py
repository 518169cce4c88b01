"""Regulations as arrays, which is the form that slot allocation takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sectorcast.domain.regulations import MIN_RATE_PER_HOUR, Period, Regulation
from sectorcast.engine.atfm.regulation_entries import TYPICAL_GROUND_SPEED_KT
from sectorcast.engine.atfm.slot_search import UNLIMITED_SPACING_S, PeriodTable
from sectorcast.utils.arrays import Bools, Floats, Ints, coalesce_nan, compute_offsets
from sectorcast.utils.units import HOUR_S, MINUTE_S

# The `spacing_s` of a zero rate, until allocation replaces it with the spacing of the release.
CLOSED_SPACING_S = math.inf


class RegulationTable(NamedTuple):
    """Except for `periods`, one element per regulation."""

    periods: PeriodTable
    # The position in the order of ids, which breaks ties.
    rank: Ints
    # Minus infinity without `known_at`, and infinity for a trial.
    known_s: Floats
    by_takeoff: Bools
    no_delay_window_s: Floats
    # Zero, and infinity, where not stated.
    stated_mean_s: Floats
    stated_max_s: Floats


def build_regulation_table(regulations: Sequence[Regulation]) -> RegulationTable:
    rows = [_get_regulation_row(regulation) for regulation in regulations]
    known_s, by_takeoff, window_s, stated_mean_s, stated_max_s = np.array(rows, float).reshape(-1, 5).T
    return RegulationTable(
        periods=_build_period_table(regulations),
        rank=np.argsort(np.argsort([regulation.id for regulation in regulations], kind="stable")),
        known_s=known_s,
        by_takeoff=by_takeoff > 0,
        no_delay_window_s=window_s,
        stated_mean_s=stated_mean_s,
        stated_max_s=stated_max_s,
    )


def count_available_slots(regulation: Regulation, from_s: float) -> float:
    """Count the slots in the regulation's periods from `from_s` on. A period without a rate makes the count infinite.

    Miles in trail are converted at `TYPICAL_GROUND_SPEED_KT`.
    """
    slot_count = 0.0
    for period in regulation.periods:
        spacing_s = _get_spacing_s(period) or (period.miles_in_trail or 0) / TYPICAL_GROUND_SPEED_KT * HOUR_S
        duration_s = max(period.end.timestamp() - max(period.start.timestamp(), from_s), 0)
        slot_count += duration_s / spacing_s if spacing_s else math.inf
    return slot_count


def _get_regulation_row(regulation: Regulation) -> tuple[float, ...]:
    known_s = regulation.known_at.timestamp() if regulation.known_at else -math.inf
    stated = regulation.stated_delay
    return (
        math.inf if regulation.trial else known_s,
        regulation.by_takeoff,
        (regulation.no_delay_window_min or 0) * MINUTE_S,
        stated.mean_min * MINUTE_S if stated else 0,
        stated.max_min * MINUTE_S if stated and stated.max_min is not None else math.inf,
    )


def _build_period_table(regulations: Sequence[Regulation]) -> PeriodTable:
    rows = [
        (
            period.start.timestamp(),
            period.end.timestamp(),
            _get_spacing_s(period),
            period.miles_in_trail or 0,
            period.demand_per_hour,
            period.release_per_hour,
        )
        for regulation in regulations
        for period in sorted(regulation.periods, key=lambda period: period.start)
    ]
    period_counts = np.array([len(regulation.periods) for regulation in regulations], np.int64)
    start_s, end_s, spacing_s, spacing_nm, demand_per_hour, release_per_hour = (
        np.array(rows, float).reshape(-1, 6).T.copy()
    )
    first_slot_s = np.where(spacing_s == CLOSED_SPACING_S, end_s, start_s)
    spacing_s = coalesce_nan(HOUR_S / release_per_hour, spacing_s)
    return PeriodTable(
        compute_offsets(period_counts), start_s, end_s, first_slot_s, spacing_s, spacing_nm, demand_per_hour
    )


def _get_spacing_s(period: Period) -> float:
    if period.rate_per_hour is not None:
        # Regulations stored by earlier releases can have a positive rate below the minimum.
        return HOUR_S / period.rate_per_hour if period.rate_per_hour >= MIN_RATE_PER_HOUR else CLOSED_SPACING_S
    return max(period.minutes_in_trail * MINUTE_S, 1) if period.minutes_in_trail else UNLIMITED_SPACING_S
