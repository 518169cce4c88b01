"""The flow forecast under a sector plan."""

from dataclasses import replace
from typing import Any

import numpy as np

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.sectors.limits import build_sector_limits, count_look_ahead_bins
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.flow.features import FlowWindow
from sectorcast.forecast.flow.monitoring import Monitoring
from sectorcast.forecast.flow.predict import FlowForecast, forecast_flow
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.plans import SectorPlan
from sectorcast.utils.arrays import Floats

_FIELDS_BY_BIN = ("entries", "occupancy", "peak", "hour_entries", "storm_effect", "planned", "regulated")


def forecast_flow_with_plan(
    context: ForecastContext,
    airspace: Airspace,
    window: FlowWindow,
    history: Floats,
    bundle: Bundle,
    plan: SectorPlan | None,
) -> FlowForecast:
    """As `forecast_flow`. The plan changes only the limits and the overload probabilities, never the counts."""
    if plan is None:
        return forecast_flow(context, airspace, window, history, bundle)
    extended_window = replace(window, bin_count=window.bin_count + count_look_ahead_bins(plan))
    forecast = forecast_flow(context, airspace, extended_window, history, bundle)
    limits = build_sector_limits(airspace, plan, window.start_s, extended_window.bin_count)
    monitoring = Monitoring.from_counts(limits, forecast.counts, window.bin_count)
    truncated = {name: _truncate_bins(getattr(forecast, name), window.bin_count) for name in _FIELDS_BY_BIN}
    return replace(forecast, window=window, monitoring=monitoring, **truncated)


def _truncate_bins(value: Any, bin_count: int) -> Any:
    """`value` is None, an array of shape (sectors, bins), or a named tuple of such values."""
    if isinstance(value, np.ndarray):
        return value[:, :bin_count]
    return value and value._make(_truncate_bins(item, bin_count) for item in value)
