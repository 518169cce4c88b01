"""The inputs that a forecast would use, and their age."""

from dataclasses import dataclass

import numpy as np

from sectorcast.domain.regulations import Regulation
from sectorcast.schemas.views import InputAge
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.state.freshness import STALE_AFTER_S, get_input_times_s
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import HOUR_S, MINUTE_S, to_datetime


@dataclass(frozen=True)
class InputStatus:
    ages: dict[str, InputAge]
    active_regulations: list[Regulation]
    diagnostics: Diagnostics


def get_input_status(source: TrafficSource, inline: InlineInputs) -> InputStatus:
    as_of_s = source.as_of_s
    time_filter = FlightTimeFilter.from_period(as_of_s - 3 * HOUR_S, as_of_s + 7 * HOUR_S, include_landed=False)
    inputs = resolve_inputs(source, inline, time_filter)
    ages = {name: _compute_age(name, times_s, as_of_s) for name, times_s in get_input_times_s(inputs.snapshot).items()}
    return InputStatus(ages, inputs.snapshot.active_regulations, inputs.diagnostics)


def _compute_age(input_name: str, times_s: Floats, as_of_s: float) -> InputAge:
    if np.isnan(times_s).all():
        return InputAge(len(times_s), None, None, False)
    newest_s = float(np.nanmax(times_s))
    age_s = as_of_s - newest_s
    is_stale = age_s > STALE_AFTER_S.get(input_name, np.inf)
    return InputAge(len(times_s), to_datetime(newest_s), round(age_s / MINUTE_S, 1), is_stale)
