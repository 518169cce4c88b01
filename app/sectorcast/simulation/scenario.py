"""The parameters of a simulation, and the time steps and random number generators derived from them."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sectorcast.simulation.regions import REGIONS
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S

STEP_S = 15 * MINUTE_S
STEPS_PER_HOUR = HOUR_S // STEP_S
# Weather and flow control are simulated for this long before the first departure and after the last.
LEAD_IN_S = 6 * HOUR_S
LEAD_OUT_S = 12 * HOUR_S
MONDAY_1_JUNE_2026_S = 1_780_272_000
_FIELD_RANGES = {
    "days": (0.5, 366),
    "flights_per_day": (50, 40_000),
    "sectors": (1, 1000),
    "storms": (0, 1),
    "seed": (0, 2**63),
    "start_s": (DAY_S, 3.9e9),
    "spare_capacity": (0.5, 10),
}


class RateChange(NamedTuple):
    """Multiplies the unit rate of `zone` by `factor`, from `day` days after the scenario's start."""

    zone: str
    day: float
    factor: float


@dataclass(frozen=True)
class Scenario:
    """Scenarios that differ only in `start_s`, `days`, `storms` or `rate_changes` share their map and timetable."""

    seed: int = 0
    start_s: float = MONDAY_1_JUNE_2026_S
    days: float = 1
    flights_per_day: int = 3000
    sectors: int = 60
    region: str = "core"
    # From 0 (no storms) to 1 (storms every day).
    storms: float = 0.4
    layered: bool = True
    airspace_name: str = "demo"
    rate_changes: tuple[RateChange, ...] = ()
    # Multiplies every capacity. From about 1.7, only severe weather causes a regulation.
    spare_capacity: float = 1.0

    def __post_init__(self) -> None:
        if self.region not in REGIONS:
            raise InputError(f"{self.region!r} is not one of {', '.join(REGIONS)}", "region")
        for name, (minimum, maximum) in _FIELD_RANGES.items():
            if not minimum <= (value := getattr(self, name)) <= maximum:
                raise InputError(f"{value} is not between {minimum} and {maximum}", name)

    @property
    def end_s(self) -> float:
        return self.start_s + self.days * DAY_S

    @cached_property
    def steps_s(self) -> Floats:
        """The start time of every simulation step."""
        return np.arange((self.start_s - LEAD_IN_S) // HOUR_S * HOUR_S, self.end_s + LEAD_OUT_S, STEP_S, dtype=float)

    @cached_property
    def midnights_s(self) -> Floats:
        """The start of every UTC day that contains a step."""
        return np.unique(self.steps_s // DAY_S) * DAY_S

    def find_step_indices(self, time_s: Floats) -> Ints:
        """Return the index into `steps_s` of each time, clipped to the simulated period."""
        return ((time_s - self.steps_s[0]) // STEP_S).astype(np.int64).clip(0, len(self.steps_s) - 1)

    def create_layout_rng(self, stream: str) -> np.random.Generator:
        """Return a generator that is independent of the dates, for maps, timetables and other static data.

        Each `stream` is independent, so a change to one part of the simulator does not affect the draws of another.
        The name is part of the seed: renaming a stream changes every simulated world.
        """
        return np.random.default_rng([self.seed, zlib.crc32(stream.encode())])

    def create_event_rng(self, stream: str) -> np.random.Generator:
        """Return a generator that also depends on `start_s`, for weather, delays and other events."""
        return self.create_layout_rng(f"{stream} from {self.start_s:.0f}")
