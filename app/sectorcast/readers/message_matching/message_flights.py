"""The effect of each kind of message on one flight."""

import math
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from sectorcast.domain.flight_messages import SLOT_KINDS, FlightMessage
from sectorcast.domain.packed_routes import PackedRoute
from sectorcast.domain.regulations import MAX_TAKEOFF_AFTER_CTOT_S
from sectorcast.utils.units import HOUR_S, MINUTE_S

MAX_FLIGHT_TIME_S = 25 * HOUR_S
# The fields that hold only for the destination that they were stated for, with the values that clear them.
_CLEARED_PLAN_FIELDS: dict[str, Any] = {"route": PackedRoute(), "eet_min": None}

# By field name: the `known_at` (seconds since 1970) and the sequence number of the update that set the field.
FieldVersions = dict[str, tuple[float, float]]


@dataclass(slots=True)
class FlightRecord:
    """A flight while messages are applied to it."""

    # Keyed by the flight table's field names, with times in seconds since 1970. Unknown fields are absent or None.
    values: dict[str, Any]
    # The reference time before any delay message; 0 if the row has no time.
    first_reference_s: float
    plan_id: str | None = None
    # False if the flight came from a row of the flight table.
    is_new: bool = True
    row_versions: FieldVersions = field(default_factory=dict)
    # The values of `ades` that updates have replaced. Messages that name them still match the flight.
    previous_destinations: tuple[str, ...] = ()
    # For each field that a message has set or cleared, the time of that message.
    message_times_s: dict[str, float] = field(default_factory=dict)
    # The sequence numbers of the messages that matched the flight.
    message_sequences: list[int] = field(default_factory=list)
    plan: FlightMessage | None = None
    refiled_s: float | None = None
    # Unlike a suspension, a cancellation of the plan is not lifted by a slot message.
    is_plan_cancelled: bool = False
    # The ids of plans that were cancelled and refiled. Later messages about them do not apply to the new plan.
    superseded_plan_ids: tuple[str, ...] = ()

    def fill_leg(self, message: FlightMessage) -> None:
        """Take the callsign and airports from `message` where the flight has none."""
        self.values.setdefault("callsign", message.callsign)
        self.values.setdefault("adep", message.adep)
        self.values.setdefault("ades", message.ades)

    def apply_message(self, message: FlightMessage, sequence: int, shift_s: float) -> None:
        """`shift_s` is the correction, a whole number of days, that matching found for the times in `message`."""
        self.message_sequences.append(sequence)
        if self._is_redundant(message, shift_s):
            if message.kind == "CNL":
                self._supersede_plan()
            return
        if message.kind == "FPL":
            is_refiled = self.plan is not None and self.plan.known_s != message.known_s
            self.refiled_s = message.known_s if is_refiled else None
            self.plan = message
            if self.is_plan_cancelled:
                self._supersede_plan()
        if message.cancels or message.kind in ("FPL", "DEP", "ARR"):
            self.is_plan_cancelled = message.cancels

        known_s = math.inf if message.known_s is None else message.known_s
        version = known_s, sequence
        newer_fields = {name for name, row_version in self.row_versions.items() if row_version > version}
        changes = self._get_changes(message, shift_s)
        if "ades" in newer_fields and (message.new_ades or message.ades) != self.values.get("ades"):
            changes |= {name: value for name, value in _CLEARED_PLAN_FIELDS.items() if name in changes}
        for name in newer_fields:
            changes.pop(name, None)
        has_moved = "eobt" in changes and changes["eobt"] != self.values.get("eobt")
        self.values.update(changes)
        self.message_times_s.update(dict.fromkeys(changes, known_s))

        self._resolve_contradiction(changes, newer_fields)
        has_slot = self.values.get("ctot") is not None
        if has_slot and (has_moved or "ctot" in changes) and "atfm_delay_min" not in newer_fields:
            self._update_delay(may_miss_slot="ctot" not in changes and "ctot" not in newer_fields)

    def _supersede_plan(self) -> None:
        """Detach a refiled flight from the id and slot of its cancelled plan, unless a newer update set the slot."""
        if self.plan is None:
            return
        if self.plan_id and self.plan_id != self.plan.plan_id:
            self.superseded_plan_ids += (self.plan_id,)
            self.plan_id = self.plan.plan_id
        refiled_s = math.inf if self.plan.known_s is None else self.plan.known_s
        if self.values.get("ctot") is not None and self.row_versions.get("ctot", (-math.inf,))[0] <= refiled_s:
            slot_fields = ("ctot", "atfm_delay_min")
            self.values.update(dict.fromkeys(slot_fields))
            self.message_times_s.update(dict.fromkeys(slot_fields, refiled_s))

    def _is_redundant(self, message: FlightMessage, shift_s: float) -> bool:
        if message.kind == "FPL":
            # A retransmitted plan must not undo the delay that followed it.
            is_repeat = self.plan is not None and replace(self.plan, known_s=message.known_s) == message
            return is_repeat and not self.is_plan_cancelled
        if message.known_s is not None:
            # Filing times have a resolution of one minute, and a plan is often cancelled and refiled within one.
            return message.cancels and message.known_s == self.refiled_s
        # Among delay messages without a time, the longest delay counts as the latest.
        return message.kind == "DLA" and (message.new_eobt_s or 0) + shift_s < self.values.get("eobt", 0)

    def _get_changes(self, message: FlightMessage, shift_s: float) -> dict[str, Any]:
        """Return the fields that `message` states or implies. None clears a field."""
        kind = message.kind
        changes = _get_stated_fields(message, shift_s)
        if message.cancels or kind in ("FPL", "DEP", "ARR"):
            changes["cancelled"] = message.cancels
        if message.atfm_exempt or (kind == "FPL" and "atfm_exempt" in self.message_times_s):
            changes["atfm_exempt"] = message.atfm_exempt
        if kind in SLOT_KINDS:
            changes["ctot"] = message.ctot_s
            if message.ctot_s is None:
                changes["atfm_delay_min"] = None if kind == "FLS" else 0.0
            if kind != "SLC":
                changes["cancelled"] = kind == "FLS" or self.is_plan_cancelled
        if message.new_ades and message.new_ades != self.values.get("ades"):
            changes = _CLEARED_PLAN_FIELDS | changes
        if message.eobt_s is not None and "eobt" not in self.values:
            changes.setdefault("eobt", message.eobt_s + shift_s)
        return changes

    def _resolve_contradiction(self, changes: dict[str, Any], newer_fields: set[str]) -> None:
        """Messages that share a plan id can report an impossible flight time. Drop the older of the two times."""
        values = self.values
        if "atot" not in values or "aldt" not in values or 0 <= values["aldt"] - values["atot"] <= MAX_FLIGHT_TIME_S:
            return
        if "atot" in changes and "aldt" not in newer_fields:
            del values["aldt"]
        elif "aldt" in changes and "atot" not in newer_fields:
            del values["atot"]

    def _update_delay(self, may_miss_slot: bool) -> None:
        values = self.values
        taxi_min = values.get("taxi_min")
        delay_s = values["ctot"] - values["eobt"] - (taxi_min or 0) * MINUTE_S
        if may_miss_slot and delay_s < -MAX_TAKEOFF_AFTER_CTOT_S:
            values["ctot"] = None
            values["atfm_delay_min"] = None
        else:
            values["atfm_delay_min"] = None if taxi_min is None else max(delay_s / MINUTE_S, 0.0)


def _get_stated_fields(message: FlightMessage, shift_s: float) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for name, value in (
        ("known_at", message.known_s),
        ("callsign", message.new_callsign),
        ("adep", message.new_adep),
        ("ades", message.new_ades),
        ("registration", message.registration),
        ("aircraft_type", message.aircraft_type),
        ("eet_min", message.eet_min),
        ("route", message.route),
        ("taxi_min", message.taxi_min),
    ):
        if value is not None:
            stated[name] = value
    eobt_s = message.eobt_s if message.kind == "FPL" or message.kind in SLOT_KINDS else message.new_eobt_s
    if eobt_s:
        is_dated = message.kind == "CHG" and _has_dated_new_eobt(message)
        stated["eobt"] = eobt_s if is_dated else eobt_s + shift_s
    if message.atot_s:
        stated["atot"] = message.atot_s + shift_s
    if message.aldt_s:
        stated["aldt"] = message.aldt_s + shift_s
    return stated


def _has_dated_new_eobt(change: FlightMessage) -> bool:
    """Whether a CHG's new EOBT is dated, by the plan's date of flight or a new one, and so needs no day shift."""
    return change.dating == "flight_day" or change.new_eobt_s == change.departs_near_s
