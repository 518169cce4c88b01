"""The radar as the forecasts use it: observed until `as_of`, then extrapolated."""

from dataclasses import dataclass

from sectorcast.engine.weather.outlook import build_storm_outlook
from sectorcast.engine.weather.path_sampling import StormCube
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.cache import Cache


@dataclass(frozen=True)
class NowcastResult:
    # None without gridded radar from the last hour.
    cube: StormCube | None
    last_observation_s: float
    diagnostics: Diagnostics


def get_nowcast(source: TrafficSource, cache: Cache, inline: InlineInputs) -> NowcastResult:
    as_of_s = source.as_of_s
    # The result does not depend on flights, so the time filter is empty.
    inputs = resolve_inputs(source, inline, FlightTimeFilter(as_of_s, as_of_s))
    frames = [*source.get_earlier_radar_frames(), *inputs.snapshot.radar]
    outlook = build_storm_outlook(frames, as_of_s, cache)
    observations_s = (frame.time_s for frame in frames if frame.issued_s is None and frame.time_s < as_of_s)
    return NowcastResult(None if outlook is None else outlook.cube, max(observations_s, default=0), inputs.diagnostics)
