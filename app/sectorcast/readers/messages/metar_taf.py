"""Converts METAR and TAF text, and already decoded reports, to rows of the weather table.

The `metar` package reads an unknown visibility as 10 km, and `metar-taf-parser` fails on NIL and on the pre-2008 TAF
format, so `metar_groups` decodes the few groups that are needed.
"""

import re
from collections.abc import Sequence

import polars as pl

from sectorcast.domain.airport_weather import WEATHER_SCHEMA, Conditions, WeatherReport
from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.readers.common.partial_times import resolve_issue_time_s
from sectorcast.readers.messages.metar_groups import parse_complete_conditions
from sectorcast.readers.messages.splitter import RawMessage, split_messages
from sectorcast.readers.messages.taf import parse_forecast_periods, parse_validity
from sectorcast.utils.errors import InputError, Rejected
from sectorcast.utils.units import TIME, to_times

# A row of the weather table, with times in Unix seconds.
WeatherRow = dict[str, float | str | bool | None]

# A forecast without an issue time counts as known this long before `as_of_s`, so that the same request can use it.
_RECEIPT_LEAD_S = 0.001
_REPORT_HEADER = re.compile(
    r"(?P<labels>(?:(?:METAR|SPECI|TAF|AMD|COR|RTD) )*)(?P<airport>[A-Z][A-Z0-9]{3}) "
    r"(?P<trailing_labels>(?:(?:TAF|AMD|COR|RTD) )*)(?:(?P<issued>\d{6})Z )?(?P<validity>\d{4}/\d{4} |\d{6} )?"
)
_TREND = re.compile(r"\b(?:NOSIG|BECMG|TEMPO|INTER|FM\d{4})\b")


def read_weather(reports: Sequence[WeatherReport], as_of_s: float) -> tuple[pl.DataFrame, list[Rejected]]:
    """Return the weather table and the rejected reports. A text may contain several reports, each read separately."""
    rows: list[WeatherRow] = []
    rejected = []
    for index, report in enumerate(reports):
        # None represents a decoded report, which has no text.
        messages: Sequence[RawMessage | None] = [None] if report.text is None else split_messages(report.text)
        if not messages:
            reason = f"text: {(report.text or '')[:40]!r} contains no METAR or TAF"
            rejected.append(Rejected(index, None, reason, "weather"))
        overrides = {"known_at": report.known_at.timestamp()} if report.known_at else {}
        for message in messages:
            try:
                new_rows = read_weather_report(message, as_of_s)[1] if message else [_to_weather_row(report, as_of_s)]
                rows += [{**row, **overrides} for row in new_rows]
            except InputError as error:
                rejected.append(Rejected(index, message.subject if message else report.airport, str(error), "weather"))
    return build_weather_table(rows), rejected


def read_weather_report(message: RawMessage, as_of_s: float) -> tuple[str, list[WeatherRow]]:
    """Return the kind of one report (`metar`, `taf` or `nil`) and its rows."""
    text = " ".join(message.text.upper().replace("=", " ").split()) + " "
    header = _REPORT_HEADER.match(text) if message.kind == "weather" else None
    if header is None:
        raise InputError(f"{text[:40].strip()!r} is not a METAR or TAF, which starts like 'EGLL 311650Z'")
    body = text[header.end() :].partition("RMK ")[0]
    if "NIL" in body.split()[:2]:
        return "nil", []
    issued = header["issued"]
    validity = (header["validity"] or "").strip()
    if not issued and not validity:
        raise InputError(f"expected a time as ddhhmmZ after the airport; received {body[:20].strip()!r}")
    airport = _resolve_icao_code(header["airport"])
    sent_s = message.resolve_sent_s(as_of_s)
    reference_s = sent_s or as_of_s
    is_taf = "TAF" in header["labels"] + header["trailing_labels"] or "/" in validity or (issued and validity)
    if not is_taf:
        # An observation time without its Z is captured as `validity`.
        time_s = resolve_issue_time_s(issued or validity, reference_s)
        values = parse_complete_conditions(_TREND.split(body)[0])
        return "metar", [{"airport": airport, "known_at": time_s, "start": time_s, "forecast": False, **values}]
    if not validity:
        raise InputError(f"the TAF has no validity such as 3112/3124; received {body[:20].strip()!r}")
    known_s = resolve_issue_time_s(issued, reference_s) if issued else sent_s
    start_s, end_s = parse_validity(validity, known_s or as_of_s)
    known_s = known_s or min(start_s, as_of_s - _RECEIPT_LEAD_S)
    common: WeatherRow = {"airport": airport, "known_at": known_s, "forecast": True}
    return "taf", [
        {**common, "start": period.start_s, "end": period.end_s, "probability": period.probability, **period.values}
        for period in parse_forecast_periods(body, start_s, end_s)
    ]


def build_weather_table(rows: Sequence[WeatherRow]) -> pl.DataFrame:
    time_columns = [name for name, dtype in WEATHER_SCHEMA.items() if dtype == TIME]
    table = pl.DataFrame(rows, schema={**WEATHER_SCHEMA, **dict.fromkeys(time_columns, pl.Float64)})
    return table.with_columns(to_times(pl.col(time_columns)))


def _to_weather_row(report: WeatherReport, as_of_s: float) -> WeatherRow:
    assert report.airport is not None and report.time is not None
    return {
        "airport": _resolve_icao_code(report.airport),
        "known_at": as_of_s - _RECEIPT_LEAD_S if report.valid_until else report.time.timestamp(),
        "start": report.time.timestamp(),
        "end": report.valid_until.timestamp() if report.valid_until else None,
        "forecast": report.valid_until is not None,
        **{name: getattr(report, name) for name in ("probability", *Conditions._fields)},
    }


def _resolve_icao_code(code: str) -> str:
    airports = get_airports()
    index = airports.find_index(code)
    if index == UNKNOWN_AIRPORT:
        raise InputError(f"{code!r} is not a known ICAO or IATA airport")
    return str(airports.icao[index])
