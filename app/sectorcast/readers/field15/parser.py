"""Parsing of ICAO field 15 text into points, each with its inbound airway and any change of speed or level."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sectorcast.domain.navdata import Navdata, Position
from sectorcast.utils.units import KM_PER_NM, METRES_PER_FL

_SPEED_PATTERN = r"(?P<speed>[NK]\d{4}|M\d{3})"
_LEVEL_PATTERN = r"[FA]\d{3}|[SM]\d{4}|VFR"
_CRUISE_PATTERN = re.compile(f"{_SPEED_PATTERN}?(?P<level>{_LEVEL_PATTERN})?(?:(?P<upper>{_LEVEL_PATTERN})|PLUS)?")
_COORDINATES_PATTERN = re.compile(r"(\d\d)([0-5]\d)?([0-5]\d)?([NS])(\d{3})([0-5]\d)?([0-5]\d)?([EW])")
_FIX_OFFSET_PATTERN = re.compile(r"([A-Z]{2,5})([0-2]\d\d|3[0-5]\d|360)(\d{3})")
_AIRWAY_PATTERN = re.compile(r"[A-Z]{1,3}\d{1,4}[A-Z]?|NAT[A-Z]")
_PROCEDURE_PATTERN = re.compile(r"[A-Z]{3,6}\d[A-Z]?|[A-Z]{2}\d[A-Z]|SID|STAR")
_STAY_PATTERN = re.compile(r"STAY\d/(\d\d)([0-5]\d)")
_POINT_NAME_PATTERN = re.compile(r"[A-Z0-9]{2,15}")
# DCT, changes of flight rules or handling, and the truncation indicator. None of them adds a point.
_IGNORED_TOKENS = frozenset(("DCT", "VFR", "IFR", "OAT", "GAT", "IFPSTOP", "IFPSTART", "T"))
_MAX_FL = 1000
_SEA_LEVEL_SOUND_SPEED_KT = 661.47
_TROPOPAUSE_FL = 360.89
# The ISA lapse rate as a fraction of the sea-level temperature.
_RELATIVE_LAPSE_RATE_PER_FL = 6.8756e-4


class Cruise(NamedTuple):
    """A speed and level group. At most one of `speed_kt` and `mach` is set."""

    speed_kt: float | None = None
    mach: float | None = None
    fl: float | None = None
    # The final level of a cruise climb.
    upper_fl: float | None = None

    def compute_true_airspeed_kt(self) -> float | None:
        """Convert `mach` in the standard atmosphere at `fl`, or at the tropopause if `fl` is None."""
        if self.mach is None:
            return self.speed_kt
        fl = _TROPOPAUSE_FL if self.fl is None else min(self.fl, _TROPOPAUSE_FL)
        return self.mach * _SEA_LEVEL_SOUND_SPEED_KT * math.sqrt(1 - _RELATIVE_LAPSE_RATE_PER_FL * fl)


class FixOffset(NamedTuple):
    """A point defined by bearing and distance from a fix."""

    fix_name: str
    bearing_deg: float
    distance_nm: float


@dataclass
class FiledPoint:
    name: str
    # The inbound airway.
    airway: str | None = None
    position: Position | None = None
    offset: FixOffset | None = None
    cruise: Cruise | None = None
    # The STAY time between this point and the next.
    stay_min: float = 0


@dataclass
class FiledRoute:
    cruise: Cruise | None = None
    points: list[FiledPoint] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def parse_field15(text: str, adep: str | None, ades: str | None, navdata: Navdata) -> FiledRoute:
    """Parse any text; invalid tokens become warnings. `navdata` disambiguates names between fixes and airways."""
    route = FiledRoute()
    tokens = _tokenize(text)
    if tokens and tokens[0] not in navdata.fixes and (cruise := _parse_cruise(tokens[0])):
        route.cruise = cruise
        tokens = tokens[1:]
    if tokens[:1] == [adep]:
        tokens = tokens[1:]
    if tokens[-1:] == [ades]:
        tokens = tokens[:-1]
    element_indices = [index for index, token in enumerate(tokens) if token not in _IGNORED_TOKENS]
    pending_airway = None
    for index in element_indices:
        token = tokens[index]
        name, _, change = token.removeprefix("C/").partition("/")
        is_fix = name in navdata.fixes
        is_airway = name in navdata.airways
        is_first_or_last = index in (element_indices[0], element_indices[-1])
        if stay := _STAY_PATTERN.fullmatch(token):
            if route.points:
                route.points[-1].stay_min += int(stay[1]) * 60 + int(stay[2])
        elif not (is_fix or is_airway) and is_first_or_last and _PROCEDURE_PATTERN.fullmatch(token):
            continue
        elif (
            not change
            and (is_airway or _AIRWAY_PATTERN.fullmatch(name))
            and not (is_fix and _is_point_expected(tokens, index, pending_airway))
        ):
            if pending_airway:
                entry_name = route.points[-1].name if route.points else ""
                exit_name = "".join(tokens[index + 1 : index + 2]).partition("/")[0]
                if junction := _find_junction(entry_name, pending_airway, name, exit_name, navdata):
                    route.points.append(junction)
                else:
                    route.warnings.append(_describe_unterminated_airway(pending_airway))
            pending_airway = name
        elif route.points and not is_fix and (cruise := _parse_cruise(token)):
            route.points[-1].cruise = cruise
        elif _POINT_NAME_PATTERN.fullmatch(name):
            point = _parse_point(name, pending_airway, is_fix)
            point.cruise = _parse_cruise(change)
            if change and point.cruise is None:
                route.warnings.append(f"{change[:20]!r} at {name} is not a speed and level, and is left out")
            route.points.append(point)
            pending_airway = None
        else:
            route.warnings.append(f"{token[:30]!r} is not a point or an airway, and is left out")
    if pending_airway:
        route.warnings.append(_describe_unterminated_airway(pending_airway))
    return route


def _tokenize(text: str) -> list[str]:
    # US routes separate their elements with dots.
    normalized = " ".join(text.upper().replace(".", " ").lstrip(" -").split())
    return re.sub(r" ?/ ?", "/", normalized).split()


def _find_junction(entry_name: str, inbound: str, outbound: str, exit_name: str, navdata: Navdata) -> FiledPoint | None:
    """Return the fix common to two airways that gives the fewest legs from `entry_name` to `exit_name`."""
    inbound_legs = _count_legs(inbound, entry_name, navdata)
    outbound_legs = _count_legs(outbound, exit_name, navdata)
    leg_counts = {fix: count + outbound_legs[fix] for fix, count in inbound_legs.items() if fix in outbound_legs}
    if not leg_counts:
        return None
    name, position = min(leg_counts, key=leg_counts.__getitem__)
    return FiledPoint(name, inbound, position)


def _count_legs(airway: str, start_name: str, navdata: Navdata) -> dict[tuple[str, Position], int]:
    """Return the number of legs from `start_name` to each fix of `airway`; all 0 if it is not on the airway."""
    fixes = navdata.airways.get(airway, ())
    start = next((index for index, (name, _) in enumerate(fixes) if name == start_name), None)
    return {fix: 0 if start is None else abs(index - start) for index, fix in enumerate(fixes)}


def _describe_unterminated_airway(airway: str) -> str:
    return f"airway {airway} ends at no fix, and is flown direct"


def _is_point_expected(tokens: list[str], index: int, pending_airway: str | None) -> bool:
    """Return whether `tokens[index]` cannot be an airway, which must lie between two points and not next to DCT."""
    return bool(pending_airway) or index in (0, len(tokens) - 1) or "DCT" in (tokens[index - 1], tokens[index + 1])


def _parse_point(name: str, airway: str | None, is_fix: bool) -> FiledPoint:
    point = FiledPoint(name, airway)
    if match := _COORDINATES_PATTERN.fullmatch(name):
        lat = _to_decimal_degrees(*match.groups()[:4])
        lon = _to_decimal_degrees(*match.groups()[4:])
        point.position = (lat, lon) if abs(lat) <= 90 and abs(lon) <= 180 else None
    elif not is_fix and (match := _FIX_OFFSET_PATTERN.fullmatch(name)):
        point.offset = FixOffset(match[1], float(match[2]), float(match[3]))
    return point


def _to_decimal_degrees(degrees: str, minutes: str | None, seconds: str | None, hemisphere: str) -> float:
    magnitude = int(degrees) + int(minutes or 0) / 60 + int(seconds or 0) / 3600
    return -magnitude if hemisphere in "SW" else magnitude


def _parse_cruise(token: str) -> Cruise | None:
    match = _CRUISE_PATTERN.fullmatch(token)
    if not match or not match["speed"]:
        return None
    fl = _parse_level_fl(match["level"])
    upper_fl = _parse_level_fl(match["upper"])
    unit = match["speed"][0]
    value = int(match["speed"][1:])
    if unit == "M":
        return Cruise(mach=value / 100 or None, fl=fl, upper_fl=upper_fl)
    return Cruise(speed_kt=value / (KM_PER_NM if unit == "K" else 1) or None, fl=fl, upper_fl=upper_fl)


def _parse_level_fl(level: str | None) -> float | None:
    """Parse F and A levels (hundreds of feet), and S and M levels (tens of metres)."""
    if level is None or level == "VFR":
        return None
    fl = int(level[1:]) if level[0] in "FA" else round(int(level[1:]) * 10 / METRES_PER_FL)
    return float(fl) if 0 < fl <= _MAX_FL else None
