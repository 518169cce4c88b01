"""The traffic source backed by the simulated demo."""

import threading
import time
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from sectorcast.domain.radar import RadarFrame
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.routes.catalogue import build_catalogue
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.state.reference_data import FixedCatalogue, ReferenceData
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.memory_cache import CacheRegion
from sectorcast.utils.units import BIN_DURATION_S, DAY_S

if TYPE_CHECKING:
    from sectorcast.simulation.world import World

MAX_CACHED_DAYS = 3


class DemoDay(NamedTuple):
    world: World
    reference: ReferenceData


class _DemoDays:
    """The simulated days, by days since 1970. They count towards the limit on all caches."""

    def __init__(self) -> None:
        self._region: CacheRegion[DemoDay] = CacheRegion(MAX_CACHED_DAYS)
        # Kept even if the cache evicts it, or a small limit would make every request simulate it again.
        self._last_used: tuple[float, DemoDay] | None = None
        self._simulation_lock = threading.Lock()

    def get_day(self, day: float | None = None) -> DemoDay:
        """Without `day`, return the day used last, else today: all days have the same sectors."""
        if day is None:
            day = self._last_used[0] if self._last_used else time.time() // DAY_S
        demo_day = self._find_day(day)
        if demo_day is None:
            # Only misses wait, so that concurrent requests do not simulate the same day twice.
            with self._simulation_lock:
                raise_if_cancelled()
                demo_day = self._find_day(day) or self._region.get_or_compute(day, lambda: _simulate_day(day))
                self._last_used = day, demo_day
        self._last_used = day, demo_day
        return demo_day

    def _find_day(self, day: float) -> DemoDay | None:
        last_used = self._last_used
        return self._region.get(day) or (last_used[1] if last_used and last_used[0] == day else None)


get_demo_day = _DemoDays().get_day


class DemoTrafficSource(InMemoryTrafficSource):
    """Replays the simulated world of `day` (days since 1970), by default the day that contains `as_of_s`."""

    name = "demo"
    warnings = ("the demo's traffic, sectors, regulations and weather are simulated",)
    is_complete = True

    def __init__(self, as_of_s: float, day: float | None = None) -> None:
        self._world, reference = get_demo_day(as_of_s // DAY_S if day is None else day)
        super().__init__(as_of_s, self._world.recording, reference)

    def get_snapshot(self, time_filter: FlightTimeFilter) -> TrafficSnapshot:
        radar = self._world.get_recent_radar_frames(self.as_of_s)
        return replace(super().get_snapshot(time_filter), weather=self._world.weather, radar=radar)

    def get_earlier_radar_frames(self) -> list[RadarFrame]:
        """One frame per two bins, for the two hours before the frames that a forecast needs."""
        step_s = 2 * BIN_DURATION_S
        return [self._world.radar((self.as_of_s // step_s - steps_back) * step_s) for steps_back in range(2, 7)]


def _simulate_day(day: float) -> DemoDay:
    from sectorcast.simulation.demo import add_demo_plan, simulate_demo_world

    world, plan = add_demo_plan(simulate_demo_world(day * DAY_S))
    catalogue = build_catalogue(world.recording.flights_at(day * DAY_S))
    reference = ReferenceData(
        world.airspaces,
        world.airport_capacities,
        world.charging,
        catalogue_source=FixedCatalogue(catalogue),
        plans=dict.fromkeys(world.airspaces, plan),
    )
    return DemoDay(world, reference)
