"""Finds the flight that a message refers to: by plan id, or by callsign, airports and time."""

import math
from collections import defaultdict
from collections.abc import Sequence

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.readers.message_matching.message_flights import MAX_FLIGHT_TIME_S, FlightRecord
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S

_MAX_EOBT_DIFFERENCE_S = 3 * HOUR_S
_MAX_DELAY_S = 20 * HOUR_S
_MAX_TAKEOFF_AFTER_EOBT_S = 12 * HOUR_S
_EARLY_TAKEOFF_S = 30 * MINUTE_S
# Two reports of the same take-off or landing differ by less than this.
_SAME_EVENT_TOLERANCE_S = HOUR_S
# Far above what one callsign flies or refiles on one leg. Without a limit, a faulty feed makes matching quadratic.
_MAX_CANDIDATES_PER_DAY = 100
_DAY_SHIFTS_S = (0, DAY_S, -DAY_S)

# Callsign, departure airport and destination airport.
Leg = tuple[str | None, str | None, str | None]
# Whether the match is only a fallback, and its time difference in seconds. Lower is better.
MatchCost = tuple[bool, float]


class FlightIndex:
    def __init__(self, messages: Sequence[FlightMessage]) -> None:
        self.by_id: dict[str, FlightRecord] = {}
        self.by_plan_id: dict[str, FlightRecord] = {}
        # Keyed by day as well, so that months of a daily flight do not make matching quadratic.
        self._by_leg_and_day: dict[Leg, dict[int, list[FlightRecord]]] = defaultdict(dict)
        self._filed_departures = {(m.callsign, m.adep, m.ades, m.eobt_s) for m in messages if m.kind == "FPL"}
        self._delayed_departures = {(m.callsign, m.adep, m.ades, m.new_eobt_s) for m in messages if m.new_eobt_s}

    def add(self, flight: FlightRecord) -> None:
        """Index `flight`. Call again after its callsign, airports or EOBT change; the previous keys stay valid."""
        values = flight.values
        self.by_id[values["id"]] = flight
        day = int(values.get("eobt", flight.first_reference_s) // DAY_S)
        for ades in (values.get("ades"), *flight.previous_destinations):
            flights = self._by_leg_and_day[values.get("callsign"), values.get("adep"), ades].setdefault(day, [])
            if not flights or flights[-1] is not flight:
                flights.append(flight)

    def find_flight(self, message: FlightMessage) -> tuple[FlightRecord | None, float]:
        """Return the best match, and the whole days (in seconds) to add to the times in `message`."""
        if message.plan_id and (flight := self.by_plan_id.get(message.plan_id) or self.by_id.get(message.plan_id)):
            return flight, 0
        by_day = self._by_leg_and_day.get((message.callsign, message.adep, message.ades))
        if not by_day:
            return None, 0
        message_day = int(message.departs_near_s // DAY_S)
        best_match: tuple[FlightRecord | None, float] = (None, 0)
        best_rank = None
        for day in by_day if len(by_day) < 5 else range(message_day - 2, message_day + 3):
            for flight in by_day.get(day, [])[-_MAX_CANDIDATES_PER_DAY:]:
                # Different plan ids are different flights.
                if message.plan_id and flight.plan_id:
                    continue
                reference_s = flight.values.get("eobt", flight.first_reference_s)
                flight_days = reference_s // DAY_S, flight.first_reference_s // DAY_S
                is_other_day = message.dating == "flight_day" and message_day not in flight_days
                for shift_s in (0,) if message.dating == "exact" or is_other_day else _DAY_SHIFTS_S:
                    cost = self._compute_cost(flight, reference_s, message, shift_s)
                    if cost is None:
                        continue
                    is_fallback, difference_s = cost
                    is_date_uncertain = is_other_day or (message.dating == "guessed" and shift_s != 0)
                    rank = is_fallback, is_date_uncertain, difference_s, flight.is_plan_cancelled, flight.values["id"]
                    if best_rank is None or rank < best_rank:
                        best_match = flight, shift_s
                        best_rank = rank
        return best_match

    def _compute_cost(
        self, flight: FlightRecord, reference_s: float, message: FlightMessage, shift_s: float
    ) -> MatchCost | None:
        """Return None if `message` cannot refer to `flight`."""
        if message.aldt_s is not None and not _is_landing_possible(flight, reference_s, message.aldt_s + shift_s):
            return None
        if message.kind == "FPL":
            return self._compute_plan_cost(flight, reference_s, message)
        if message.eobt_s is not None:
            eobt_s = message.eobt_s + shift_s
            difference_s = min(abs(eobt_s - reference_s), abs(eobt_s - flight.first_reference_s))
            return (False, difference_s) if difference_s <= _MAX_EOBT_DIFFERENCE_S else None
        time_s = message.departs_near_s + shift_s
        atot_s = flight.values.get("atot")
        if message.kind == "ARR":
            expected_landing_s = (atot_s or reference_s) + (flight.values.get("eet_min") or 0) * MINUTE_S
            return flight.is_plan_cancelled, abs(time_s - flight.values.get("aldt", expected_landing_s))
        delay_s = time_s - reference_s
        if message.kind == "DEP":
            if atot_s is not None:
                return (False, 0) if abs(time_s - atot_s) < _SAME_EVENT_TOLERANCE_S else None
            is_before_landing = time_s < flight.values.get("aldt", math.inf)
            is_match = is_before_landing and -_MAX_EOBT_DIFFERENCE_S <= delay_s <= _MAX_TAKEOFF_AFTER_EOBT_S
            return (delay_s < -_EARLY_TAKEOFF_S or flight.is_plan_cancelled, abs(delay_s)) if is_match else None
        if message.kind == "DLA":
            is_before_takeoff = atot_s is None or time_s < atot_s + _SAME_EVENT_TOLERANCE_S
            is_match = is_before_takeoff and -_MAX_EOBT_DIFFERENCE_S <= delay_s <= _MAX_DELAY_S
            return (delay_s < 0 or flight.is_plan_cancelled, abs(delay_s)) if is_match else None
        # A CHG or CNL in the format used before 2012 states no time.
        return (atot_s is not None, abs(delay_s)) if abs(delay_s) <= _MAX_DELAY_S else None

    def _compute_plan_cost(self, flight: FlightRecord, reference_s: float, plan: FlightMessage) -> MatchCost | None:
        eobt_s = plan.departs_near_s
        if eobt_s in (reference_s, flight.first_reference_s) or (flight.plan and flight.plan.eobt_s == eobt_s):
            return False, 0
        # A shuttle flies one leg under one callsign several times a day, each time with a separate plan.
        departure = plan.callsign, plan.adep, plan.ades, reference_s
        if not flight.is_plan_cancelled and (flight.plan or departure in self._filed_departures):
            return None
        max_delay_s = _MAX_DELAY_S if departure in self._delayed_departures else _MAX_EOBT_DIFFERENCE_S
        is_match = eobt_s - _MAX_EOBT_DIFFERENCE_S <= reference_s <= eobt_s + max_delay_s
        return (False, abs(reference_s - eobt_s)) if is_match else None


def _is_landing_possible(flight: FlightRecord, reference_s: float, aldt_s: float) -> bool:
    if "aldt" in flight.values and abs(flight.values["aldt"] - aldt_s) >= _SAME_EVENT_TOLERANCE_S:
        return False
    return bool(0 <= aldt_s - flight.values.get("atot", reference_s) <= MAX_FLIGHT_TIME_S)
