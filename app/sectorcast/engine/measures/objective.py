"""The cost of overload, which is convex in the expected counts, and coordinate descent on it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sectorcast.utils.arrays import Floats, Ints, jit_compile

NO_OPTION = -1
MAX_SWEEPS = 25
# A smaller gain, in minutes, is not worth another sweep.
MIN_GAIN_MIN = 0.01


class OverloadCost(NamedTuple):
    """One element per cell. The count has a logistic distribution, and its expected excess over the limit is priced."""

    # The expected count minus the limit.
    margin: Floats
    scale: Floats
    # The change of `scale` per added flight. The cost stays convex, because this is linear.
    scale_slope: Floats
    price_min: Floats
    # Reducing the count by more than this earns nothing. It is 0 for a cell that need only not get worse.
    max_relief: Floats


class Options(NamedTuple):
    """At most one option is chosen per group. Group `g` has the options `group_offsets[g]:group_offsets[g + 1]`."""

    group_offsets: Ints
    cost_min: Floats
    # Shape (options, cells).
    changes: csr_array

    @property
    def group(self) -> Ints:
        return np.repeat(np.arange(len(self.group_offsets) - 1), np.diff(self.group_offsets))

    def sum_changes(self, choice: Ints) -> Floats:
        """Return the change per cell. `choice` is an option or `NO_OPTION` per group."""
        return self.changes[choice[choice != NO_OPTION]].sum(axis=0, dtype=float)


def compute_expected_excess(margin: Floats, scale: Floats) -> Floats:
    return scale * np.logaddexp(0, margin / scale)


def compute_cell_costs_min(cost: OverloadCost, change: Floats) -> Floats:
    change = np.maximum(change, -cost.max_relief)
    return cost.price_min * compute_expected_excess(cost.margin + change, cost.scale + cost.scale_slope * change)


def compute_total_cost_min(cost: OverloadCost, options: Options, choice: Ints) -> float:
    overload_min = compute_cell_costs_min(cost, options.sum_changes(choice)).sum()
    return float(overload_min + options.cost_min[choice[choice != NO_OPTION]].sum())


def compute_marginal_costs_min(cost: OverloadCost, options: Options, choice: Ints) -> Floats:
    """Return, per option, the total cost with it minus the total cost with no option in its group."""
    changes = options.changes
    arrays = options.group_offsets, options.cost_min, changes.indptr, changes.indices, changes.data
    return _sweep_groups(cost, *arrays, choice, options.sum_changes(choice), 0, 0.0)


def improve_choice(cost: OverloadCost, options: Options, choice: Ints, min_benefit_ratio: float = 1.0) -> Ints:
    """Give each group in turn its best option, until none changes or `MAX_SWEEPS` are done.

    An option's `cost_min` counts `min_benefit_ratio` times.
    """
    choice = choice.copy()
    changes = options.changes
    arrays = options.group_offsets, options.cost_min * min_benefit_ratio, changes.indptr, changes.indices, changes.data
    _sweep_groups(cost, *arrays, choice, options.sum_changes(choice), MAX_SWEEPS, MIN_GAIN_MIN)
    return choice


@jit_compile
def _sweep_groups(
    cost: OverloadCost,
    group_offsets: Ints,
    cost_min: Floats,
    offsets: Ints,
    cells: Ints,
    changes: Floats,
    choice: Ints,
    total_change: Floats,
    sweep_count: int,
    min_gain_min: float,
) -> Floats:
    """Update `choice` and `total_change` in place. With no sweeps, return the marginal cost of every option instead."""
    marginal_min = np.zeros(len(cost_min))
    cell_cost_min = np.empty(len(total_change))
    slope_min = np.empty(len(total_change))
    for cell in range(len(total_change)):
        cell_cost_min[cell], slope_min[cell] = _evaluate_cell(cost, cell, total_change[cell])
    for _ in range(max(sweep_count, 1)):
        has_changed = False
        for group in range(len(choice)):
            previous = choice[group]
            if previous != NO_OPTION:
                for row in range(offsets[previous], offsets[previous + 1]):
                    cell = cells[row]
                    total_change[cell] -= changes[row]
                    cell_cost_min[cell], slope_min[cell] = _evaluate_cell(cost, cell, total_change[cell])
            best = NO_OPTION
            best_min = -min_gain_min if previous != NO_OPTION else 0.0
            for option in range(group_offsets[group], group_offsets[group + 1]):
                value_min = cost_min[option] + (0.0 if option == previous else min_gain_min)
                bound_min = value_min
                for row in range(offsets[option], offsets[option + 1]):
                    bound_min += changes[row] * slope_min[cells[row]]
                # The cost is convex, so its tangent is a lower bound.
                if bound_min >= best_min and sweep_count:
                    continue
                for row in range(offsets[option], offsets[option + 1]):
                    cell = cells[row]
                    value_min += _evaluate_cell(cost, cell, total_change[cell] + changes[row])[0] - cell_cost_min[cell]
                marginal_min[option] = value_min
                if value_min < best_min:
                    best, best_min = option, value_min
            if sweep_count and best != previous:
                choice[group] = best
                has_changed = True
            if choice[group] != NO_OPTION:
                for row in range(offsets[choice[group]], offsets[choice[group] + 1]):
                    cell = cells[row]
                    total_change[cell] += changes[row]
                    cell_cost_min[cell], slope_min[cell] = _evaluate_cell(cost, cell, total_change[cell])
        if not has_changed:
            break
    return marginal_min


@jit_compile
def _evaluate_cell(cost: OverloadCost, cell: int, change: float) -> tuple[float, float]:
    """Return the cell's cost and its derivative."""
    is_saturated = change < -cost.max_relief[cell]
    change = max(change, -cost.max_relief[cell])
    scale = cost.scale[cell] + cost.scale_slope[cell] * change
    score = (cost.margin[cell] + change) / scale
    tail = math.exp(-abs(score))
    excess_scales = max(score, 0.0) + math.log1p(tail)
    probability = (1.0 if score > 0 else tail) / (1 + tail)
    slope = 0.0 if is_saturated else probability + cost.scale_slope[cell] * (excess_scales - score * probability)
    return cost.price_min[cell] * scale * excess_scales, cost.price_min[cell] * slope
