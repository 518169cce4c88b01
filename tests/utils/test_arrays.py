from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from sectorcast.utils.arrays import argsort_within_groups, compute_dense_ranks, get_null_mask, to_float_array


@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("spread", [5, 10**12])
def test_dense_ranks_and_group_order_match_numpy(count, spread):
    random = np.random.default_rng(0)
    group, value = random.integers(-spread, spread, count), random.integers(20, size=count).astype(float)
    assert compute_dense_ranks(group).tolist() == np.unique(group, return_inverse=True)[1].tolist()
    assert argsort_within_groups(group, value).tolist() == np.lexsort((value, group)).tolist()


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_datetimes_convert_to_seconds_without_modifying_the_column(unit):
    times = pl.Series([datetime.fromtimestamp(1.5, UTC), None], dtype=pl.Datetime(unit, "UTC"))
    for _ in range(2):
        assert to_float_array(times) == pytest.approx([1.5, np.nan], nan_ok=True)
    assert [get_null_mask(part).tolist() for part in (times, times[:1], times[1:])] == [[False, True], [False], [True]]
