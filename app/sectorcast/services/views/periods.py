"""The period and the time steps of a view."""

import math
from dataclasses import dataclass

import numpy as np

from sectorcast.schemas.views import PeriodRequest, SteppedRequest
from sectorcast.services.inputs.decoding import check_period
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import TooLargeError
from sectorcast.utils.units import HOUR_S, MINUTE_S, parse_time_s

MAX_STEPS = 150


@dataclass(frozen=True)
class SteppedPeriod:
    start_s: float
    end_s: float
    times_s: Floats

    @classmethod
    def from_request(cls, request: SteppedRequest) -> SteppedPeriod:
        start_s, end_s = parse_period_s(request)
        step_s = request.step_min * MINUTE_S
        step_count = math.ceil((end_s - start_s) / step_s)
        if step_count > MAX_STEPS:
            raise TooLargeError(f"{request.step_min} gives {step_count} steps, more than {MAX_STEPS}", "step_min")
        return cls(start_s, end_s, start_s + step_s * np.arange(step_count, dtype=float))

    def get_time_filter(self) -> FlightTimeFilter:
        return FlightTimeFilter.from_period(self.start_s, self.end_s + HOUR_S)


def parse_period_s(request: PeriodRequest) -> tuple[float, float]:
    start_s = parse_time_s(request.start, "start")
    end_s = parse_time_s(request.end, "end")
    check_period(start_s, end_s, max_days=1)
    return start_s, end_s
