"""Inline radar frames, and `POST /radar`."""

from datetime import datetime
from typing import Annotated

import msgspec

from sectorcast.domain.regulations import Name, Time
from sectorcast.schemas.common import (
    RawRadar,
)
from sectorcast.utils.errors import Rejected

# The bounds reject fill values such as -999 and 255, which would otherwise be read as clear sky or a storm.
Dbz = Annotated[float, msgspec.Meta(ge=-40, le=95)]
TopFl = Annotated[float, msgspec.Meta(ge=0, le=1000)]


class RadarItem(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`bbox` with `dbz` (rows from the north), or `sectors` with one dBZ value or a list of samples by sector id.

    `null` is unknown. `echo_top_fl` is a grid like `dbz`, or one level by sector id. `issued_at` marks a forecast.
    """

    time: Time
    bbox: tuple[float, float, float, float] | None = None
    dbz: list[list[Dbz | None]] | None = None
    sectors: dict[Name, Dbz | list[Dbz | None] | None] | None = None
    echo_top_fl: list[list[TopFl | None]] | dict[Name, TopFl | None] | None = None
    issued_at: Time | None = None


class InlineRadar(msgspec.Struct, forbid_unknown_fields=True):
    radar: RawRadar


class FrameSummary(msgspec.Struct):
    time: datetime
    rows: int
    columns: int
    # The fraction of pixels with radar coverage.
    coverage: float


class RadarStored(msgspec.Struct):
    frames: list[FrameSummary]
    rejected: list[Rejected]
