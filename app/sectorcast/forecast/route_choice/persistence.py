"""How well recent tracks have predicted the next day's, measured on the analogs themselves.

Deviations that follow the jet stream last for days, and those around thunderstorms do not. The bundled weights cannot
know which kind a season or an airspace has, so their recency terms are scaled by this measurement.
"""

import numpy as np

from sectorcast.engine.routes.variants import RouteVariants
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.units import DAY_S

WINDOW_DAYS = 18
# The persistence rises linearly from 0 to 1 between these regression slopes.
_NO_PERSISTENCE_SLOPE = 0.1
_FULL_PERSISTENCE_SLOPE = 0.45
# The weight of the prior slope `_FULL_PERSISTENCE_SLOPE`, as a sum of squared predictors. That is about as much as
# two weeks of tracks from one hub provide.
_PRIOR_SQUARED_SUM = 84.0
_PREDICTOR_DECAY_DAYS = 0.25
_OUTCOME_DECAY_DAYS = 1.0
# Estimates when a track was complete. `known_at` would be the time of the upload for a history that is sent in bulk.
_BLOCK_SPEED_NM_PER_DAY = 400 * 24


def compute_regression_terms(variants: RouteVariants, as_of_s: float) -> Floats:
    """Return [analogs, 2]: terms of the numerator and the denominator of a regression slope, to be summed.

    The issue times are `as_of_s` minus whole days. The predictor is a pair's mean anomaly just before an issue time,
    and the outcomes are the anomalies of its flights in the following day.
    """
    age_days = np.maximum(as_of_s - to_float_array(variants.analogs["departure"]), 0) / DAY_S
    day, days_before_issue = np.divmod(age_days, 1)
    key = variants.analogs["pair_index"].to_numpy() * (WINDOW_DAYS + 2) + np.minimum(day, WINDOW_DAYS)
    starts = np.flatnonzero(np.diff(key, prepend=-1))
    group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(key)))

    is_known = (days_before_issue > variants.direct_nm / _BLOCK_SPEED_NM_PER_DAY) & (day < WINDOW_DAYS)
    weight = np.where(is_known, np.exp(-days_before_issue / _PREDICTOR_DECAY_DAYS), 0)
    # One flight without an anomaly shrinks the mean towards zero.
    means = np.add.reduceat(variants.anomalies * weight[:, None], starts) / (np.bincount(group, weight)[:, None] + 1)

    predictor = means[group - 1]
    has_previous_day = key[starts[group - 1]] == key + 1
    outcome_weight = np.where(has_previous_day, np.exp((days_before_issue - 1) / _OUTCOME_DECAY_DAYS), 0)
    terms = np.column_stack([(predictor * variants.anomalies).mean(axis=1), (predictor**2).mean(axis=1)])
    return terms * outcome_weight[:, None]


def estimate_persistence(regression_sums: Floats) -> Floats:
    """Map each row of summed `compute_regression_terms` to a factor from 0 to 1. Without evidence it is 1."""
    product_sum, squared_sum = regression_sums.T
    slope = (product_sum + _PRIOR_SQUARED_SUM * _FULL_PERSISTENCE_SLOPE) / (squared_sum + _PRIOR_SQUARED_SUM)
    return np.interp(slope, (_NO_PERSISTENCE_SLOPE, _FULL_PERSISTENCE_SLOPE), (0, 1))
