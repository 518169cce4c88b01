"""`POST /predict/atfm-delay`."""

from datetime import datetime

import msgspec

from sectorcast.schemas.common import Minutes, Predict, QueueCost, Reply, TrafficRequest


class DelayRequest(TrafficRequest, kw_only=True):
    predict: Predict = None
    # With `predict` "all": forecast the flights that take off within this time.
    horizon_min: Minutes = 360
    drivers: bool = False


class Driver(msgspec.Struct, gc=False):
    name: str
    effect_min: float


class DelayMinutes(msgspec.Struct, gc=False):
    mean_min: float
    p10_min: float
    p50_min: float
    p90_min: float


class TimeQuantiles(msgspec.Struct, gc=False):
    p10: datetime
    p50: datetime
    p90: datetime


class FlightDelay(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    mean_min: float
    p10_min: float
    p50_min: float
    p90_min: float
    p_delayed: float
    p_over_15: float
    queue_min: float
    regulation: str | None
    # Take-off less (EOBT + taxi time), never below zero, from all causes. The flow forecast uses this distribution.
    takeoff_delay: DelayMinutes
    # The part of the mean take-off delay that comes from the aircraft's previous leg.
    reactionary_min: float
    takeoff: TimeQuantiles
    landing: TimeQuantiles
    callsign: str | None = None
    airline: str | None = None
    adep: str | None = None
    ades: str | None = None
    eobt: datetime | None = None
    ctot: datetime | None = None
    # For a flight with an ATFM slot: the slot's delay, and the probability that the final delay is smaller.
    issued_min: float | None = None
    p_improves: float | None = None
    drivers: list[Driver] | None = None


class EdgeDelay(msgspec.Struct, gc=False):
    """The flights of one airport pair whose off-block time is in the hour from `hour`."""

    adep: str | None
    ades: str | None
    hour: datetime
    flights: int
    mean_min: float
    delayed_flights: float


class DelayReply(Reply, kw_only=True):
    flights: list[FlightDelay]
    edges: list[EdgeDelay]
    queue: QueueCost | None
