"""Sector plans: which sectors are open when, and their limits by period."""

from typing import Annotated

import msgspec

from sectorcast.domain.regulations import Name, Time

MAX_PLAN_ROWS = 20_000
MAX_SUSTAINED_MIN = 180
MAX_OCCUPANCY_WINDOW_MIN = 60
DEFAULT_SUSTAINED_MIN = 20

FlightCount = Annotated[float, msgspec.Meta(ge=0, le=100_000)]
SectorIds = Annotated[tuple[Name, ...], msgspec.Meta(max_length=5000)]


class PlanPeriod(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """From `start` (inclusive) to `end` (exclusive)."""

    start: Time
    end: Time

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError(f"end ({self.end.isoformat()}) must be later than start ({self.start.isoformat()})")


class ScheduleRow(PlanPeriod, frozen=True):
    configuration: Name


class SectorLimit(PlanPeriod, frozen=True):
    """Each value that is given replaces the sector's own, and that of an earlier row, for the period."""

    sector: Name
    capacity_per_hour: FlightCount | None = None
    peak_occupancy: FlightCount | None = None
    # The occupancy that must not be exceeded for `sustained_min` on end.
    sustained_occupancy: FlightCount | None = None
    sustained_min: Annotated[float, msgspec.Meta(gt=0, le=MAX_SUSTAINED_MIN)] | None = None
    # Both occupancy limits count the flights that are inside at some time within this duration. 0 is an instant.
    occupancy_window_min: Annotated[float, msgspec.Meta(ge=0, le=MAX_OCCUPANCY_WINDOW_MIN)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.capacity_per_hour is None and self.peak_occupancy is None and self.sustained_occupancy is None:
            raise ValueError(
                "expected at least one of capacity_per_hour, peak_occupancy, sustained_occupancy; got none"
            )
        if self.sustained_min is not None and self.sustained_occupancy is None:
            raise ValueError(f"sustained_min ({self.sustained_min:g}) requires sustained_occupancy")


class SectorPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A sector that a configuration names is open only while one that names it is scheduled. Others are always open."""

    configurations: Annotated[dict[Name, SectorIds], msgspec.Meta(max_length=5000)] = {}
    schedule: Annotated[tuple[ScheduleRow, ...], msgspec.Meta(max_length=MAX_PLAN_ROWS)] = ()
    limits: Annotated[tuple[SectorLimit, ...], msgspec.Meta(max_length=MAX_PLAN_ROWS)] = ()

    def __post_init__(self) -> None:
        for index, row in enumerate(self.schedule):
            if row.configuration not in self.configurations:
                raise ValueError(f"schedule[{index}].configuration ({row.configuration!r}) is not in configurations")


class PlanStored(msgspec.Struct):
    """The numbers of configurations and rows that the stored plan now has."""

    version: str
    configurations: int
    schedule: int
    limits: int
    warnings: list[str]
