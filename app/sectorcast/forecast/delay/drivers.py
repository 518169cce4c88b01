"""The effect of each group of inputs on the mean delay."""

import numpy as np

from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.bounds import DelayBounds
from sectorcast.forecast.delay.features import DelayInputs, get_delay_feature_groups, get_tabular_feature_names
from sectorcast.forecast.delay.predict import DelayModel, get_feature_column
from sectorcast.forecast.ground_hold.slots import find_binding_regulations
from sectorcast.utils.arrays import Bools, Floats, Ints

# The features of these groups are zero without their input. With zero as the baseline, a missing input has no effect.
_OPTIONAL_GROUPS = ("regulation", "slot issued", "sector demand", "airport weather", "storms", "usual delay")


def compute_effects_min(
    context: ForecastContext, alternatives: Ints, model: DelayModel, inputs: DelayInputs, bounds: DelayBounds
) -> Floats:
    """Return how much the mean falls without each group's input, of shape (`alternatives`, groups).

    A group that is never missing is set to its training medians. A group whose input was not given has no effect.
    """
    medians = model.feature_medians
    feature_names = get_tabular_feature_names()
    mean_min = bounds.apply(model(inputs)).mean_min
    is_given = _find_given_inputs(context, alternatives, inputs)
    bound_source = _name_bound_sources(context, alternatives, inputs)
    effects = []
    for group, group_names in get_delay_feature_groups().items():
        names = [name for name in group_names if name in medians]
        features = inputs.features.copy()
        baseline = 0 if group in _OPTIONAL_GROUPS else [medians[name] for name in names]
        features[:, [feature_names.index(name) for name in names]] = baseline
        sequence = np.zeros_like(inputs.sequence) if group == "recent delays" else inputs.sequence
        delays = model(DelayInputs(features, sequence))
        baseline_min = np.where(bound_source == group, delays.mean_min, bounds.apply(delays).mean_min)
        effects.append(np.where(is_given.get(group, True), mean_min - baseline_min, 0))
    return np.column_stack(effects)


def _name_bound_sources(context: ForecastContext, alternatives: Ints, inputs: DelayInputs) -> np.ndarray:
    """Return, per alternative, the group whose input sets its bounds. Without any bound, that makes no difference."""
    has_slot = get_feature_column(inputs, "has_slot") > 0
    is_slot_later = get_feature_column(inputs, "issued_delay") >= get_feature_column(inputs, "queue_delay") - 1
    is_regulated = find_binding_regulations(context)[alternatives] >= 0
    return np.select([has_slot & is_slot_later, is_regulated], ["slot issued", "regulation"], "airport weather")


def _find_given_inputs(context: ForecastContext, alternatives: Ints, inputs: DelayInputs) -> dict[str, Bools]:
    """For the groups that are derived from other flights, mark the alternatives that have such flights."""
    status = context.status
    flight = context.alternatives.flight[alternatives]

    def find_shared_airports(is_selected: Bools) -> Bools:
        airports = np.concatenate([status.adep[is_selected], status.ades[is_selected]])
        counts = np.bincount(airports, minlength=status.airport_count)
        return (np.maximum(counts[status.adep], counts[status.ades]) > is_selected)[flight]

    has_traffic = find_shared_airports(np.ones(len(status), bool))
    has_reports = find_shared_airports(status.off_block | ~np.isnan(context.trajectories.ctot_s))
    capacities = [get_feature_column(inputs, f"{side}_capacity_declared") for side in ("departure", "arrival")]
    return {
        "airport demand": has_traffic | np.any(capacities, axis=0),
        "waypoint demand": has_traffic,
        "recent delays": has_reports,
        "departure operations": has_reports,
        "arrival operations": has_reports,
    }
