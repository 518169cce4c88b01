"""Builds the context that the use cases forecast from, so that they all allocate the same slots."""

from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.route_choice.alternatives import RouteTrial, build_routed_context
from sectorcast.inference.bundle import Bundle
from sectorcast.services.inputs.resolve import ResolvedInputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.services.usual_demand import fill_usual_demand
from sectorcast.utils.cache import Cache


def build_forecast_context(
    inputs: ResolvedInputs, source: TrafficSource, bundle: Bundle, cache: Cache, trial: RouteTrial | None = None
) -> ForecastContext:
    context = build_routed_context(inputs.snapshot, inputs.reference, bundle, cache, trial)
    return context if source.is_complete else fill_usual_demand(context, source)
