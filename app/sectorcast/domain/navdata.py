"""User-supplied fixes and airways. Sectorcast includes no navigation data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from sectorcast.utils.errors import InputError

_SIGNATURE = b"sectorcast navdata 1\n"

# Latitude and longitude.
Position = tuple[float, float]
AirwayFix = tuple[str, Position]
_SerializedNavdata = tuple[dict[str, tuple[Position, ...]], dict[str, tuple[AirwayFix, ...]]]


# Compared by identity, so that it is a cheap cache key for expanded routes.
@dataclass(frozen=True, eq=False)
class Navdata:
    """`fixes` maps a name to all positions with that name, including those on airways. Airways are bidirectional."""

    fixes: Mapping[str, tuple[Position, ...]] = field(default_factory=dict)
    airways: Mapping[str, tuple[AirwayFix, ...]] = field(default_factory=dict)

    @property
    def fix_count(self) -> int:
        return sum(map(len, self.fixes.values()))

    def to_bytes(self) -> bytes:
        return _SIGNATURE + msgspec.msgpack.encode((dict(self.fixes), dict(self.airways)), order="deterministic")

    @classmethod
    def from_bytes(cls, content: bytes) -> Navdata:
        if not content.startswith(_SIGNATURE):
            raise InputError(f"unsupported format {content[: len(_SIGNATURE)]!r}; import the CSV file again", "navdata")
        try:
            return cls(*msgspec.msgpack.decode(content[len(_SIGNATURE) :], type=_SerializedNavdata))
        except msgspec.DecodeError as error:
            raise InputError(f"the stored data is corrupt ({error}); import the CSV file again", "navdata") from None


EMPTY_NAVDATA = Navdata()
