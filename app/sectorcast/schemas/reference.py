"""Writing and reading unit rates, charging zones, navigation data and the route catalogue."""

from typing import Annotated

import msgspec

from sectorcast.domain.regulations import Name, Time
from sectorcast.schemas.common import RawFlights, RawRoute
from sectorcast.utils.errors import Rejected


class Stored(msgspec.Struct):
    version: str
    count: int


class UnitRate(msgspec.Struct, forbid_unknown_fields=True):
    zone: Name
    start: Time
    end: Time
    eur: Annotated[float, msgspec.Meta(ge=0, le=1e5)]

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError(f"end ({self.end.isoformat()}) must be later than start ({self.start.isoformat()})")


class UnitRates(msgspec.Struct, forbid_unknown_fields=True):
    rates: list[UnitRate]


class ChargingZoneFiles(msgspec.Struct):
    are: str | None = None
    sls: str | None = None


class NavdataStored(msgspec.Struct):
    version: str
    fixes: int
    airways: int
    warnings: list[str]


class FlownFlights(msgspec.Struct, forbid_unknown_fields=True):
    flights: RawFlights


class NewCatalogue(FlownFlights):
    # Airport code to city name. Airports of one city share their routes.
    cities: dict[Name, Name] = {}


class CatalogueSummary(msgspec.Struct):
    version: str
    flights: int
    city_pairs: int
    routes: int
    warnings: list[str]
    rejected: list[Rejected]


class KnownRoute(msgspec.Struct):
    id: str
    pair: str
    flights: int
    route: RawRoute


class KnownRoutes(msgspec.Struct):
    routes: list[KnownRoute]
