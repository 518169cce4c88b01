"""Sufficient statistics. Every score is a function of sums, so days can be scored in parallel, added and resampled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sectorcast.utils.arrays import Bools

# Maps a term's name to its value for each case, or to the sum of those values.
# Every forecast has the terms `cases`, which is one, and `residual`, which is forecast minus outcome.
Sums = dict[str, Any]
SumsByMethod = dict[str, Sums]


class DaySums(NamedTuple):
    total: SumsByMethod
    by_horizon: dict[float, SumsByMethod]
    by_subset: dict[str, SumsByMethod]
    # Nested sums that need no confidence interval, and are therefore added up over all days.
    pooled: dict[str, Any]


@dataclass(frozen=True)
class PeriodSums:
    """The `DaySums` of a period. Each list of sums has one element per day."""

    totals: list[SumsByMethod]
    by_horizon: dict[float, list[SumsByMethod]]
    by_subset: dict[str, list[SumsByMethod]]
    pooled: dict[str, Any]
    # The methods that have a forecast on every day. Only these can be compared.
    methods: list[str]

    def drop_duplicate_methods(self, originals: Mapping[str, str]) -> PeriodSums:
        """Drop each key of `originals` whose squared error equals, on every day, that of the method it maps to."""
        duplicates = {
            method
            for method, original in originals.items()
            if all(day[method]["squared"] == day[original]["squared"] for day in self.totals)
        }
        return replace(self, methods=[method for method in self.methods if method not in duplicates])


def aggregate_day(
    terms: SumsByMethod, horizon: NDArray[Any], location: NDArray[Any], subsets: Mapping[str, Bools]
) -> DaySums:
    """Each term, `horizon`, `location` and each mask in `subsets` has one element per case."""
    return DaySums(
        {method: sum_terms(method_terms) for method, method_terms in terms.items()},
        _sum_by_group(terms, horizon),
        {subset: _sum_by_group(terms, is_member)[True] for subset, is_member in subsets.items() if is_member.any()},
        {"locations": _sum_by_group(terms, location)},
    )


def sum_terms(terms: Sums) -> Sums:
    return {name: np.sum(values, dtype=float) for name, values in terms.items()}


def collect_days(days: Iterable[DaySums]) -> PeriodSums:
    period = PeriodSums([], {}, {}, {}, [])
    for day in days:
        period.totals.append(day.total)
        for horizon, sums in day.by_horizon.items():
            period.by_horizon.setdefault(horizon, []).append(sums)
        for subset, sums in day.by_subset.items():
            period.by_subset.setdefault(subset, []).append(sums)
        add_nested(period.pooled, day.pooled)
    first_day = period.totals[0] if period.totals else {}
    return replace(period, methods=[method for method in first_day if all(method in day for day in period.totals)])


def add_nested(total: dict[Any, Any], addend: Mapping[Any, Any]) -> None:
    """Add the leaves of the nested dictionary `addend` to `total`, in place."""
    for key, value in addend.items():
        if isinstance(value, dict):
            add_nested(total.setdefault(key, {}), value)
        else:
            total[key] = total[key] + value if key in total else value


def _sum_by_group(terms: SumsByMethod, labels: NDArray[Any]) -> dict[Any, SumsByMethod]:
    distinct_labels, group_index = np.unique(labels, return_inverse=True)
    groups: list[SumsByMethod] = [{method: {} for method in terms} for _ in distinct_labels]
    for method, method_terms in terms.items():
        for name, values in method_terms.items():
            for group, total in zip(groups, np.bincount(group_index, values), strict=True):
                group[method][name] = total
    return dict(zip(distinct_labels.tolist(), groups, strict=True))
