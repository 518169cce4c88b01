"""The format-independent representation of a flight plan or slot message. Times are Unix seconds."""

from hashlib import blake2b
from typing import Literal

import msgspec

from sectorcast.domain.packed_routes import PackedRoute

SLOT_KINDS = ("SAM", "SRM", "SLC", "FLS", "DES")
# The `STS/` indicators that exempt a flight from ATFM measures. HOSP and HUM do not.
ATFM_EXEMPT_STATUSES = frozenset({"ATFMX", "FFR", "HEAD", "MEDEVAC", "SAR"})

# How reliable the date of a message's times is. "flight_day": the message has the date of flight, which is a day
# early for times after midnight. "guessed": the message has neither a date nor a timestamp.
DatePrecision = Literal["exact", "flight_day", "guessed"]


class FlightMessage(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """`callsign`, `adep`, `ades` and `eobt_s` identify the flight. A `new_*` field amends the corresponding one."""

    # FPL, CHG, DLA, CNL, DEP, ARR, or one of `SLOT_KINDS`.
    kind: str
    callsign: str
    adep: str
    ades: str
    departs_near_s: float
    plan_id: str | None = None
    # The message's timestamp.
    known_s: float | None = None
    dating: DatePrecision = "exact"
    eobt_s: float | None = None
    new_callsign: str | None = None
    new_adep: str | None = None
    new_ades: str | None = None
    new_eobt_s: float | None = None
    registration: str | None = None
    aircraft_type: str | None = None
    eet_min: float | None = None
    route: PackedRoute | None = None
    taxi_min: float | None = None
    ctot_s: float | None = None
    atot_s: float | None = None
    aldt_s: float | None = None
    # Regulation ids, the most penalising first.
    regulations: tuple[str, ...] = ()
    cause: str | None = None
    # True for a CNL, and for the SLC that follows a CNL.
    cancels: bool = False
    # Whether the plan has one of `ATFM_EXEMPT_STATUSES`.
    atfm_exempt: bool = False

    @property
    def key(self) -> str:
        """A content digest of 32 hex digits, equal for duplicate messages."""
        return blake2b(msgspec.msgpack.encode(self), digest_size=16).hexdigest()
