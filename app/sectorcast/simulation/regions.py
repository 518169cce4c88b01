"""The real European airports that simulated traffic uses, each with an approximate relative size."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import HOUR_S

# West, south, east and north, in degrees.
BoundingBox = tuple[float, float, float, float]

REGIONS: dict[str, BoundingBox] = {
    "core": (-7, 40, 20, 57),
    "europe": (-10, 35, 31, 64),
    "north": (-7, 51, 26, 64),
    "southwest": (-10, 36, 10, 50),
    "southeast": (8, 35, 31, 51),
}
_AIRPORTS_BY_SIZE = {
    12.0: "EGLL EHAM LFPG EDDF LTFM LEMD",
    8.0: "EDDM LEBL LIRF EGKK LSZH LOWW EKCH EIDW ENGM LEPA LPPT LGAV",
    5.0: "EBBR LFPO EGCC EGSS LIMC EDDB EDDL ESSA EFHK EPWA LSGG LFMN LEMG LKPR",
    3.0: "EDDH EGPH EGBB LFLL LFML LIPZ LIRN LHBP LROP LPPR LEAL EDDS ENBR LICC LYBE EPKK",
    1.6: "LFBO LFBD LFRS LEBB LEVC LEZL LPFR EGGD EGAA EGPD EGNT EDDV EDDN ELLX LIPE LIEE LIBD LDZA LDSP LBSF",
    1.0: "LFRB LFKJ LEST LJLJ LOWS EDDC EPGD EKBI ESGG ENZV ENVA EVRA EYVI EETN LGTS LGIR LMML LATI EICK",
}


class RegionAirports(NamedTuple):
    """One row per airport. The simulator identifies an airport by its index in these arrays."""

    icao: pl.Series
    size: Floats
    lat: Floats
    lon: Floats
    elevation_fl: Floats

    @property
    def utc_offset_s(self) -> Floats:
        """The approximate offset of local time from UTC."""
        return (self.lon / 15 + 0.7) * HOUR_S

    @property
    def box(self) -> BoundingBox:
        """The airports' bounding box, with a margin for routes that deviate from the great circle."""
        lon, lat = self.lon.tolist(), self.lat.tolist()
        return min(lon) - 3, min(lat) - 2, max(lon) + 3, max(lat) + 2


def get_region_airports(region: str) -> RegionAirports:
    size_by_code = {code: size for size, codes in _AIRPORTS_BY_SIZE.items() for code in codes.split()}
    icao = pl.Series(list(size_by_code))
    size = np.array(list(size_by_code.values()))
    airports = get_airports()
    indices = airports.find_indices(icao)
    lat, lon = airports.lat[indices], airports.lon[indices]
    west, south, east, north = REGIONS[region]
    is_inside = (west <= lon) & (lon <= east) & (south <= lat) & (lat <= north)
    return RegionAirports(
        icao.filter(is_inside),
        size[is_inside],
        lat[is_inside],
        lon[is_inside],
        airports.elevation_fl[indices[is_inside]],
    )
