"""Detects the columns of a table that are not features: coordinates, ids and copies of the target."""

import re
import warnings

import numpy as np
from scipy.stats import spearmanr

from sectorcast.utils.arrays import Floats

LATITUDE_NAMES = ("lat", "latitude", "lat_deg", "latitude_deg")
LONGITUDE_NAMES = ("lon", "longitude", "lng", "long", "lon_deg", "longitude_deg")
X_NAMES = ("x", "easting", "x_coord")
Y_NAMES = ("y", "northing", "y_coord")
MIN_TARGET_COPY_CORRELATION = 0.98
_ID_WORD = re.compile(r"(geo|object|poly|[fgou])?id\d*|index|unnamed|fips|tract|(zip|post)?code|zip")
# Only as a suffix: TOWNNO is an id, but no_of_rooms is a count.
_NUMBER_SUFFIX = re.compile(r"(no|nr)\.?$", re.IGNORECASE)


def is_id_column(name: str, values: Floats) -> bool:
    """Whether `values` are integers that either have a name such as `county_fips` or number the rows consecutively."""
    present = values[~np.isnan(values)]
    words = re.findall(r"[a-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    has_id_name = any(map(_ID_WORD.fullmatch, words)) or bool(_NUMBER_SUFFIX.search(name))
    is_consecutive = len(present) == len(values) and bool((np.diff(np.sort(present)) == 1).all())
    return bool((present % 1 == 0).all()) and (has_id_name or is_consecutive)


def is_target_copy(values: Floats, target: Floats) -> bool:
    """Whether `values` is nearly a monotonic function of a column of `target`, such as its logarithm.

    `values` has the shape (rows,), with NaN for missing values. `target` has the shape (rows, outputs).
    """
    is_present = ~np.isnan(values)
    if is_present.sum() < 10:
        return False
    # The correlation of a constant column is NaN, with a warning. Such a column is not a copy.
    with warnings.catch_warnings(action="ignore"):
        correlations = (spearmanr(values[is_present], column[is_present]).statistic for column in target.T)
        return any(abs(correlation) >= MIN_TARGET_COPY_CORRELATION for correlation in correlations)
