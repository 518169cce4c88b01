"""ATFM regulations: location, flows, periods, rates and exemptions."""

import itertools
from datetime import datetime
from typing import Annotated

import msgspec

from sectorcast.domain.flows import Flows
from sectorcast.utils.errors import InputError

Time = Annotated[datetime, msgspec.Meta(tz=True)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
Level = Annotated[float, msgspec.Meta(ge=0, le=1000)]
DelayMinutes = Annotated[float, msgspec.Meta(ge=0, le=10_000)]

# One flight in ten hours, which is also the limit of `minutes_in_trail`.
MIN_RATE_PER_HOUR = 0.1
# The slot tolerance. A CTOT is void if the flight cannot take off within it.
MAX_TAKEOFF_AFTER_CTOT_S = 600.0


class Location(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Exactly one of: `airspace` with `sector`; `arrivals` or `departures` (an airport code); `fix`."""

    airspace: Name | None = None
    sector: Name | None = None
    arrivals: Name | None = None
    departures: Name | None = None
    fix: Name | None = None

    def __post_init__(self) -> None:
        location_count = sum(name is not None for name in (self.sector, self.arrivals, self.departures, self.fix))
        if location_count != 1 or (self.airspace is None) != (self.sector is None):
            provided = ", ".join(name for name in self.__struct_fields__ if getattr(self, name) is not None)
            raise ValueError(
                f"expected exactly one of: airspace with sector, arrivals, departures, fix; got {provided or 'none'}"
            )


class Period(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """From `start` (inclusive) to `end` (exclusive). Without a rate or spacing it is active but allocates no slots."""

    start: Time
    end: Time
    rate_per_hour: Annotated[float, msgspec.Meta(ge=0, le=3600)] | None = None
    minutes_in_trail: Annotated[float, msgspec.Meta(gt=0, le=600)] | None = None
    miles_in_trail: Annotated[float, msgspec.Meta(gt=0, le=2000)] | None = None
    # All traffic at the location, for a caller that knows it better than its flight list does.
    demand_per_hour: Annotated[float, msgspec.Meta(ge=0, le=3600)] | None = None
    # For a zero rate: the rate at which the held flights are released, instead of the location's capacity.
    release_per_hour: Annotated[float, msgspec.Meta(ge=MIN_RATE_PER_HOUR, le=3600)] | None = None

    def __post_init__(self) -> None:
        if self.release_per_hour and self.rate_per_hour != 0:
            raise ValueError(f"release_per_hour requires a rate_per_hour of 0; got {self.rate_per_hour}")
        if self.end <= self.start:
            raise ValueError(f"end ({self.end.isoformat()}) must be later than start ({self.start.isoformat()})")
        rate_fields = ("rate_per_hour", "minutes_in_trail", "miles_in_trail")
        provided = [name for name in rate_fields if getattr(self, name) is not None]
        if len(provided) > 1:
            raise ValueError(f"expected only one of {', '.join(rate_fields)}; got {' and '.join(provided)}")


class StatedDelay(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The delay that the issuer announced for the regulated flights."""

    mean_min: DelayMinutes
    max_min: DelayMinutes | None = None

    def __post_init__(self) -> None:
        if self.max_min is not None and self.max_min < self.mean_min:
            raise ValueError(f"max_min ({self.max_min:g}) must not be below mean_min ({self.mean_min:g})")


class Regulation(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Of several versions with the same `id`, the one with the latest `known_at` replaces the others entirely."""

    id: Name
    location: Location
    periods: Annotated[tuple[Period, ...], msgspec.Meta(max_length=500)] = ()
    reason: str | None = None
    cancelled: bool = False
    # The regulated level band, from the floor (inclusive) to the ceiling (exclusive).
    floor_fl: Level | None = None
    ceiling_fl: Level | None = None
    # Exempt flights reserve slots but get no delay. They are selected by id, by departure airport or by distance.
    exempt_flights: tuple[str, ...] = ()
    exempt_departures: tuple[str, ...] = ()
    exempt_beyond_nm: Annotated[float, msgspec.Meta(gt=0)] | None = None
    # If set, flights from all other airports are exempt. Here and in the other airport lists, a code may end in `*`.
    only_departures: tuple[str, ...] | None = None
    known_at: Time | None = None
    # Departures that are regulated regardless of `only_departures` and `exempt_beyond_nm`.
    included_departures: tuple[str, ...] = ()
    # Flights outside the flows, or not among `only_flights` if it is set, are not regulated and reserve no slot.
    flows: Flows | None = None
    only_flights: tuple[str, ...] | None = None
    # If the location's airspace has a sector with this id and `flows`, that sector replaces the location and the flows.
    traffic_volume: Name | None = None
    # The issuer's text for unreadable flows. Without a `traffic_volume` sector, the regulation has no effect.
    unknown_flows: Name | None = None
    stated_delay: StatedDelay | None = None
    # The periods apply to the take-off time of the flights that enter the location, as in an FAA ground stop.
    by_takeoff: bool = False
    # A flight that has a free slot this close to its planned time gets no delay.
    no_delay_window_min: Annotated[float, msgspec.Meta(ge=0, le=120)] | None = None
    # A what-if regulation, which can delay flights beyond the CTOTs that they already have.
    trial: bool = False

    def __post_init__(self) -> None:
        if not self.periods and not self.cancelled:
            raise ValueError("periods: at least one is required unless the regulation is cancelled")
        for earlier, later in itertools.pairwise(sorted(self.periods, key=lambda period: period.start)):
            if later.start < earlier.end:
                raise ValueError(
                    f"periods: must not overlap, but one starts at {later.start.isoformat()} "
                    f"before another ends at {earlier.end.isoformat()}"
                )
        if self.floor_fl is not None and self.ceiling_fl is not None and self.ceiling_fl <= self.floor_fl:
            raise ValueError(f"ceiling_fl: {self.ceiling_fl:g} is not above floor_fl ({self.floor_fl:g})")

    @property
    def start_s(self) -> float:
        return min((period.start.timestamp() for period in self.periods), default=0.0)

    @property
    def end_s(self) -> float:
        return max((period.end.timestamp() for period in self.periods), default=0.0)


def validate_rates(regulation: Regulation) -> None:
    """Reject rates below `MIN_RATE_PER_HOUR` in new input. Stored regulations may have them, so decoding does not."""
    for period in regulation.periods:
        if period.rate_per_hour and period.rate_per_hour < MIN_RATE_PER_HOUR:
            raise InputError(
                f"expected 0 for a closure, or at least {MIN_RATE_PER_HOUR:g}; got {period.rate_per_hour:g}",
                "rate_per_hour",
            )
