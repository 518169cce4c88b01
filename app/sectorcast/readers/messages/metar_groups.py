"""Decodes the groups common to METAR and TAF: wind, visibility, present weather, cloud and temperature."""

import re

from sectorcast.domain.airport_weather import NO_CEILING_FT, PHENOMENA
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import KM_PER_NM, KT_PER_MPS

# Keyed by column of the weather table. A missing key was not reported; None was reported as unknown.
WeatherValues = dict[str, float | str | None]

_METRES_PER_MILE = 1609.344
_CLEAR_VISIBILITY_M = 10_000.0
_MAX_WIND_KT = 250
_KT_PER_UNIT = {"KT": 1.0, "KTS": 1.0, "MPS": KT_PER_MPS, "KMH": 1 / KM_PER_NM}
_CODES_BY_PHENOMENON = {
    "none": "",
    "mist": "BR HZ FU DU SA VA PO PY",
    "fog": "FG SS DS",
    "rain": "RA DZ UP SH",
    "snow": "SN SG IC GR GS",
    "freezing": "FZ PL",
    "thunderstorm": "TS SQ FC",
}
# A severity is an index into `PHENOMENA`.
_SEVERITY_BY_CODE = {
    code: severity for severity, name in enumerate(PHENOMENA) for code in _CODES_BY_PHENOMENON[name].split()
}

_WIND = re.compile(r"(\d{3}|VRB|///)P?(\d{2,3}|//)(?:GP?(\d{2,3}))?(KTS?|MPS|KMH)")
_METRES = re.compile(r"(\d{4}|////)(?:NDV|[NSEW]{1,2})?")
_MILES = re.compile(r"([PM])?(?:(\d{1,3})|(?:(\d)_?)?(\d)/([1-9]\d?))SM")
_KILOMETRES = re.compile(r"(\d{1,2})KM")
_CLOUD_LAYER = re.compile(r"(FEW|SCT|BKN|OVC|VV|///)(\d{3}|///)(?:CB|TCU|///)?")
_TEMPERATURE = re.compile(r"(M)?(\d\d)/(?:M?\d\d|//|XX)?")
PRESENT_WEATHER = re.compile(rf"[-+]?(VC)?((?:MI|BC|PR|DR|BL|{'|'.join(_SEVERITY_BY_CODE)})+)")


def parse_groups(text: str) -> WeatherValues:
    """Decode space-separated groups. Unsupported groups, such as pressure and runway state, are skipped."""
    values: WeatherValues = {}
    ceilings_ft: list[float | None] = []
    severities: list[int] = []
    # A visibility such as "1 1/2SM" is joined into one group first.
    text = re.sub(r"(?<!\S)(\d) (\d/\d+SM)", r"\1_\2", text)
    # Some stations join alternative weather groups with a slash, as in TSRA/RA.
    for group in re.sub(r"(?<=[A-Z]{2})/(?=[-+]?[A-Z]{2})", " ", text).split():
        if wind := _WIND.fullmatch(group):
            values = _decode_wind(wind) | values
        elif group == "CAVOK":
            values["visibility_m"] = _CLEAR_VISIBILITY_M
            ceilings_ft.append(NO_CEILING_FT)
            severities.append(0)
        elif visibility := _METRES.fullmatch(group) or _MILES.fullmatch(group) or _KILOMETRES.fullmatch(group):
            # A second visibility group is the directional minimum, and is ignored.
            values.setdefault("visibility_m", _decode_visibility_m(visibility))
        elif layer := _CLOUD_LAYER.fullmatch(group):
            cover, height = layer.groups()
            if cover in ("FEW", "SCT"):
                ceilings_ft.append(NO_CEILING_FT)
            else:
                ceilings_ft.append(None if "///" in (cover, height) else int(height) * 100.0)
        elif "BKN" in group or "OVC" in group:
            # A malformed cloud layer means an unknown ceiling, not a clear sky.
            ceilings_ft.append(None)
        elif group in ("NSC", "NCD", "SKC", "CLR"):
            ceilings_ft.append(NO_CEILING_FT)
        elif temperature := _TEMPERATURE.fullmatch(group):
            values.setdefault("temperature_c", float(-int(temperature[2]) if temperature[1] else temperature[2]))
        elif weather := PRESENT_WEATHER.fullmatch(group):
            severities.append(_decode_severity(weather))
        elif group == "NSW":
            severities.append(0)
        elif group == "//":
            values["phenomenon"] = None
    if ceilings_ft:
        lowest_ft = min((height for height in ceilings_ft if height is not None), default=NO_CEILING_FT)
        values["ceiling_ft"] = None if None in ceilings_ft and lowest_ft == NO_CEILING_FT else lowest_ft
    if severities:
        values["phenomenon"] = PHENOMENA[max(severities)]
    return values


def parse_complete_conditions(text: str) -> WeatherValues:
    """Decode a METAR body or a prevailing TAF period, where an absent weather group means `phenomenon` "none"."""
    values = parse_groups(text)
    if not values:
        raise InputError(f"no wind, visibility, cloud or temperature group in {text.strip()[:40]!r}")
    return {"phenomenon": "none", **values} if values.get("visibility_m") is not None else values


def _decode_wind(match: re.Match[str]) -> WeatherValues:
    direction, speed, gust, unit = match.groups()
    wind_kt, gust_kt = (int(text) * _KT_PER_UNIT[unit] if text and text.isdigit() else None for text in (speed, gust))
    from_deg = float(direction) if direction.isdigit() and wind_kt else None
    if max(wind_kt or 0, gust_kt or 0) > _MAX_WIND_KT or (from_deg or 0) > 360:
        raise InputError(f"{match[0]!r} is not a valid wind: the limits are 360 degrees and {_MAX_WIND_KT} kt")
    return {"wind_kt": wind_kt, "gust_kt": gust_kt, "wind_from_deg": from_deg}


def _decode_visibility_m(match: re.Match[str]) -> float | None:
    if match.re is _METRES:
        if match[1] == "////":
            return None
        return _CLEAR_VISIBILITY_M if match[1] == "9999" else float(match[1])
    if match.re is _KILOMETRES:
        return float(match[1]) * 1000
    qualifier, miles, whole_part, numerator, denominator = match.groups()
    metres = _METRES_PER_MILE * (int(miles) if miles else int(whole_part or 0) + int(numerator) / int(denominator))
    return max(metres, _CLEAR_VISIBILITY_M) if qualifier == "P" and miles == "6" else metres


def _decode_severity(match: re.Match[str]) -> int:
    is_in_vicinity = bool(match[1])
    codes = re.findall("..", match[2])
    # Weather in the vicinity (VC) delays an airport's traffic only if it is a thunderstorm.
    if is_in_vicinity and "TS" not in codes:
        return 0
    if codes in (["MI", "FG"], ["BC", "FG"], ["PR", "FG"]):
        return PHENOMENA.index("mist")
    return max(_SEVERITY_BY_CODE.get(code, 0) for code in codes)
