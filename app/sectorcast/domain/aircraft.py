"""Typical performance by ICAO or IATA aircraft type, rounded, for flights whose plan omits these values."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.aircraft_codes import DESIGNATOR_BY_IATA_CODE
from sectorcast.utils.arrays import Floats, IdIndex


class AircraftPerformance(NamedTuple):
    mtow_t: Floats
    cruise_kt: Floats
    cruise_fl: Floats


_DEFAULT_PERFORMANCE = (70.0, 450, 370)
_PERFORMANCE_BY_TYPE = {
    name: performance
    for names, performance in {
        "C172 C182 P28A SR22 DA40 DA42": (1.4, 140, 80),
        "PC12 TBM9 BE20 B350": (5.0, 280, 260),
        "B190 D228 JS32 JS41": (7.5, 250, 200),
        "SF34 E120 D328": (13.0, 270, 200),
        "AT43 AT45 AT46 DH8A DH8B DH8C": (18.0, 270, 200),
        "AT72 AT75 AT76": (23.0, 275, 200),
        "DH8D SB20": (28.0, 350, 250),
        "C25A C25B C510 C525 E50P E55P": (6.0, 400, 390),
        "C56X C680 C68A LJ45 LJ60 H25B": (11.0, 430, 410),
        "CL30 CL35 CL60 F2TH F900": (19.0, 460, 410),
        "GLEX GL5T GL7T GLF4 GLF5 GLF6 FA7X FA8X": (42.0, 480, 430),
        "CRJ1 CRJ2 E135 E145 E45X": (23.0, 430, 330),
        "CRJ7 CRJ9 CRJX E170 E75L E75S": (37.0, 440, 350),
        "F100 RJ85 RJ1H B462 B463": (44.0, 410, 310),
        "E190 E195 E290 E295 SU95 B712": (52.0, 445, 370),
        "BCS1 BCS3 A318 B733 B735 B736": (63.0, 445, 370),
        "A319 A19N B734 B737 MD82 MD83 MD88": (70.0, 450, 370),
        "A320 A20N C919": (77.0, 450, 370),
        "B738 B38M": (79.0, 453, 370),
        "B739 B39M": (85.0, 453, 370),
        "A321 A21N": (93.0, 450, 350),
        "B752 B753": (116.0, 460, 370),
        "A306 A310 B762 B763 B764": (180.0, 465, 350),
        "A332 A333 A338 A339 B788": (235.0, 475, 390),
        "B789 B78X A343": (255.0, 485, 390),
        "A359 B772 MD11": (280.0, 485, 370),
        "A35K B77L B77W A346": (345.0, 485, 350),
        "B744 B748": (410.0, 490, 350),
        "A388": (570.0, 490, 370),
    }.items()
    for name in names.split()
}
_PERFORMANCE_BY_TYPE |= {code: _PERFORMANCE_BY_TYPE[name] for code, name in DESIGNATOR_BY_IATA_CODE.items()}
_MAX_LISTED_TYPES = 20
_find_type_rows = IdIndex(pl.Series(list(_PERFORMANCE_BY_TYPE)))
# The last row is read by the index -1, an unknown type.
_PERFORMANCE_TABLE = np.array([*_PERFORMANCE_BY_TYPE.values(), _DEFAULT_PERFORMANCE])


def get_aircraft_performance(aircraft_type: pl.Series) -> AircraftPerformance:
    """Return one element per flight. An unknown type gets the values of a typical narrow-body jet."""
    return AircraftPerformance(*_PERFORMANCE_TABLE[_find_type_rows(aircraft_type)].T)


def describe_unknown_types(aircraft_type: pl.Series) -> list[str]:
    """Return a warning that names the types without performance data, or no warning if there are none."""
    types = aircraft_type.drop_nulls().unique()
    unknown = types.filter(_find_type_rows(types) < 0).sort()
    if unknown.is_empty():
        return []
    names = ", ".join(repr(name[:20]) for name in unknown.head(_MAX_LISTED_TYPES))
    return [f"{len(unknown):,} unknown aircraft type(s) are treated as a narrow-body jet: {names}"]
