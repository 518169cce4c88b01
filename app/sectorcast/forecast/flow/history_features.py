"""Features from a sector's count history: its seasonal profile, its current level, and the flights the feed omits.

Count arrays have shape (sectors, bins), with NaN for a gap.
"""

import numpy as np

from sectorcast.forecast.common.aggregation import Columns
from sectorcast.schemas.flow import MAX_HISTORY_BINS
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_DAY, BINS_PER_HOUR, DAY_S

HISTORY_DAYS = MAX_HISTORY_BINS // BINS_PER_DAY


def compute_weighted_nanmean(values: Floats, weights: Floats | Bools | float, axis: int) -> tuple[Floats, Floats]:
    """Return the weighted mean of the values that are not NaN (zero if there are none), and their total weight."""
    weights = ~np.isnan(values) * weights
    total_weight = weights.sum(axis)
    return (np.nan_to_num(values) * weights).sum(axis) / np.maximum(total_weight, 1e-9), total_weight


def compute_moving_mean(values: Floats, bins_before: int, bins_after: int) -> Floats:
    """Average along the bin axis. The window is truncated at both ends."""
    bins = np.arange(values.shape[1])
    start = np.maximum(bins - bins_before, 0)
    stop = np.minimum(bins + bins_after + 1, len(bins))
    cumulative = np.concatenate([np.zeros((len(values), 1)), values.cumsum(axis=1)], axis=1)
    return (cumulative[:, stop] - cumulative[:, start]) / (stop - start)


def build_seasonal_columns(history: Floats, bins: Ints, current_bin_s: float, lon: Floats) -> dict[str, Floats]:
    """Return the counts at the same time of earlier days, each of shape (sectors, `bins`).

    `bins` are consecutive, and bin 0 starts at `current_bin_s`. `lon` is each sector's longitude.
    """
    padded_bins = np.arange(bins[0] - 3, bins[-1] + BINS_PER_HOUR)
    days_back = np.arange(1, HISTORY_DAYS + 1)
    indices = history.shape[1] + padded_bins - days_back[:, None] * BINS_PER_DAY
    is_in_history = (indices >= 0) & (indices < history.shape[1])
    zeros: Floats = np.zeros((len(history), len(padded_bins)))
    daily_mean = similar_day_mean = week_ago = day_count = has_week_ago = zeros
    if is_in_history.any():
        earlier = np.where(is_in_history, history[:, indices.clip(0, history.shape[1] - 1)], np.nan)
        daily_mean, day_count = compute_weighted_nanmean(earlier, 1.0, axis=1)
        weekday = compute_weekday(current_bin_s + padded_bins * BIN_DURATION_S, lon[:, None])[:, None]
        earlier_weekday = (weekday - days_back[:, None]) % 7
        # Monday to Friday form one class of day; Saturday and Sunday each form their own.
        is_similar_day = np.maximum(weekday, 4) == np.maximum(earlier_weekday, 4)
        similar_day_mean = compute_weighted_nanmean(earlier, np.where(is_similar_day, 1, 0.1), axis=1)[0]
        has_week_ago = 1.0 * ~np.isnan(earlier[:, 6])
        week_ago = np.where(has_week_ago, earlier[:, 6], similar_day_mean)
    columns = {
        "usual": daily_mean,
        "usual_alike": similar_day_mean,
        "usual_smooth": compute_moving_mean(similar_day_mean, 1, 1),
        "usual_wide": compute_moving_mean(similar_day_mean, 3, 3),
        "usual_hour": compute_moving_mean(similar_day_mean, 0, BINS_PER_HOUR - 1),
        "week_ago": week_ago,
        "week_ago_wide": compute_moving_mean(week_ago, 2, 2),
        "usual_days": day_count,
        "week_ago_known": has_week_ago,
    }
    return {name: values[:, 3 : 3 + len(bins)] for name, values in columns.items()}


def compute_hourly_pattern(recent: Floats, bins: Ints) -> Floats:
    """Return how far the same bin of recent hours exceeded its moving mean, because schedules repeat hourly.

    The shape is (sectors, `bins`). A sector with a gap in `recent` gets zero.
    """
    deviation = (recent - compute_moving_mean(np.nan_to_num(recent), 3, 3)).reshape(len(recent), -1, BINS_PER_HOUR)
    mean_deviation = compute_weighted_nanmean(deviation, 1.0, axis=1)[0]
    return mean_deviation[:, bins % BINS_PER_HOUR] * ~np.isnan(recent).any(axis=1, keepdims=True)


def compute_weekday(time_s: Floats, lon: Floats) -> Ints:
    """Monday is 0. The traffic day starts at 03:00 local solar time."""
    return (((time_s + (lon / 360 - 0.125) * DAY_S) // DAY_S).astype(int) + 3) % 7


def build_level_columns(recent: Floats, demand: Floats, is_retained: Bools, seasonal: Floats) -> Columns:
    """Return one value per sector from its `recent` counts, and the `demand` and `seasonal` mean of the same bins.

    `is_retained` marks the bins whose flights are still in the feed. "Unseen" flights are counted but not in the feed.
    """
    age_bins = np.arange(recent.shape[1])[::-1]
    level, level_weight = compute_weighted_nanmean(recent, np.exp(-age_bins / 3), axis=1)
    long_level = compute_weighted_nanmean(recent, 1.0, axis=1)[0]
    # Even a feed that drops flights on landing still has nearly all flights of the last bin.
    comparison_weight = np.where(is_retained, np.exp(-age_bins / 9), 0.01 * (age_bins == 0))
    unseen, unseen_weight = compute_weighted_nanmean(recent - demand, comparison_weight, axis=1)
    counted = compute_weighted_nanmean(recent, comparison_weight, axis=1)[0]
    unseen_share = float(np.clip(unseen.sum() / (counted.sum() + 3), -0.5, 1))
    anomaly = compute_weighted_nanmean(recent - seasonal, np.exp(-age_bins / 6) * (seasonal > 0), axis=1)[0]
    by_sector: Columns = {
        "level": level,
        "last_level": compute_weighted_nanmean(recent, np.exp(-age_bins), axis=1)[0],
        "earliest_level": compute_weighted_nanmean(recent, np.exp(age_bins / 3), axis=1)[0],
        "long_level": long_level,
        "unseen": unseen,
        "unseen_by_share": unseen_share * level,
        "above_usual": anomaly,
        "history_known": level_weight,
        "unseen_evidence": unseen_weight,
        "sector_unseen_share": (unseen / (counted + 1)).clip(-1, 1),
    }
    return {name: np.asarray(values)[:, None] for name, values in by_sector.items()} | {
        "unseen_share": unseen_share,
        "network_above_usual": float(np.clip(anomaly.sum() / (level.sum() + 3), -1, 1)),
        "network_trend": float((level.sum() - long_level.sum()) / (level.sum() + long_level.sum() + 3)),
    }
