"""Entry point for reading flight plans, flow-control messages and weather reports, alone or mixed in one text."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
import polars as pl

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata
from sectorcast.domain.regulations import Regulation, validate_rates
from sectorcast.readers.common.compression import prefix_errors_with_path, read_content, to_text
from sectorcast.readers.common.tables import ROW_NUMBER, read_table
from sectorcast.readers.faa.advisories import Advisory, read_advisory
from sectorcast.readers.faa.revisions import complete_revisions
from sectorcast.readers.field15 import summarise_warnings
from sectorcast.readers.messages.adexp import read_adexp_message
from sectorcast.readers.messages.icao import read_icao_message
from sectorcast.readers.messages.metar_taf import WeatherRow, build_weather_table, read_weather_report
from sectorcast.readers.messages.splitter import RawMessage, split_messages
from sectorcast.readers.nm_b2b.regulations import get_regulation_id, parse_regulation_list, read_regulation
from sectorcast.utils.errors import InputError, Rejected, TooLargeError
from sectorcast.utils.units import to_datetime

MAX_SIZE_MB = 16
MAX_MESSAGE_COUNT = 100_000
_ADVISORY_COLUMNS = {name: [name] for name in ("control_element", "title", "text")}


@dataclass(frozen=True)
class Messages:
    """The result of reading messages.

    `regulations` contains every version of each regulation. `rejected` lists the unreadable messages, `notes` are
    warnings about content that could not be applied, and `counts` is the number of accepted messages by kind.
    """

    regulations: tuple[Regulation, ...]
    flights: tuple[FlightMessage, ...]
    weather: pl.DataFrame
    rejected: tuple[Rejected, ...]
    notes: tuple[str, ...]
    counts: dict[str, int]


def read_messages(
    text: str,
    as_of_s: float,
    airspace: str | None = None,
    earlier: Iterable[Regulation] = (),
    navdata: Navdata = EMPTY_NAVDATA,
    max_known_s: float = math.inf,
) -> Messages:
    """Read every message in `text`. An unreadable message is listed in `rejected`, and the others are kept.

    Args:
        as_of_s: Unix time that resolves message times without a month or a day.
        airspace: Name of the airspace that contains the regulated sectors.
        earlier: Previously read regulations. An FAA revision inherits from them the hours that it does not restate.
        navdata: Fixes and airways for expanding the routes of flight plans.
        max_known_s: Unix time after which the timestamp of a flight message or regulation is rejected.
    """
    _check_size(len(text))
    parser = _MessageParser(as_of_s, airspace, navdata, max_known_s)
    parser.add_text(text)
    return parser.build_result(earlier)


def read_message_file(
    path: Path,
    as_of_s: float,
    airspace: str | None = None,
    earlier: Iterable[Regulation] = (),
    navdata: Navdata = EMPTY_NAVDATA,
) -> Messages:
    """Read a message file, with the same parameters as `read_messages`.

    The suffix selects the format: `.csv` or `.tsv` for a table of FAA advisories, `.xml` or `.json` for a regulation
    list, and any other for raw text. Each may be followed by `.gz`.
    """
    parser = _MessageParser(as_of_s, airspace, navdata)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with prefix_errors_with_path(path):
        content = read_content(path)
        _check_size(len(content))
        if suffix in (".csv", ".tsv"):
            parser.add_advisory_table(content)
        elif suffix == ".xml":
            parser.add_regulation_xml(content)
        elif suffix == ".json":
            parser.add_regulation_json(to_text(content))
        else:
            parser.add_text(to_text(content))
        return parser.build_result(earlier)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_SIZE_MB * 2**20:
        raise TooLargeError(f"the messages take {size_bytes:,} bytes, more than {MAX_SIZE_MB} MB; split the input")


class _MessageParser:
    """Accumulates the parsed messages, rejections and warnings of one input."""

    def __init__(self, as_of_s: float, airspace: str | None, navdata: Navdata, max_known_s: float = math.inf) -> None:
        self._max_known_s = max_known_s
        self._as_of_s = as_of_s
        self._airspace = airspace
        self._navdata = navdata
        self._regulations: list[Regulation] = []
        self._advisories: list[Advisory] = []
        self._flight_messages: list[FlightMessage] = []
        self._route_warnings: list[str] = []
        self._weather_rows: list[WeatherRow] = []
        self._rejected: list[Rejected] = []
        self._notes: list[str] = []
        self._counts: Counter[str] = Counter()

    def add_text(self, text: str) -> None:
        if "\0" in text:
            raise InputError("the text contains NUL characters, as UTF-16 and binary files do; save it as UTF-8")
        for message in split_messages(text):
            with self._reject_on_error(message.subject, f"line {message.line_number}: "):
                self._add_raw_message(message)

    def add_advisory_table(self, content: bytes) -> None:
        frame = read_table(content, _ADVISORY_COLUMNS).select_columns(_ADVISORY_COLUMNS, required=["text"]).frame
        for row_number, element, title, text in frame.select(ROW_NUMBER, *_ADVISORY_COLUMNS).iter_rows():
            with self._reject_on_error(element, f"row {row_number}: "):
                self._add_advisory(f"{element or ''} {title or ''}\n{text or ''}")

    def add_regulation_xml(self, xml: str | bytes) -> None:
        items, sent_at = parse_regulation_list(xml)
        count_without_rate = 0
        for item in items:
            with self._reject_on_error(get_regulation_id(item)):
                regulation, notes = read_regulation(item, sent_at, self._airspace)
                self._check_known_at(regulation.known_at)
                self._regulations.append(regulation)
                self._notes += notes
                self._counts["nm_regulation"] += 1
                if not regulation.cancelled and regulation.periods[0].rate_per_hour is None:
                    count_without_rate += 1
        if count_without_rate:
            self._notes.append(
                f"regulations of the list that have no rate, and so hand out no slots: {count_without_rate}"
            )

    def add_regulation_json(self, text: str) -> None:
        try:
            items = msgspec.json.decode(text, type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"not a JSON list of regulations: {error}") from None
        for item in items:
            with self._reject_on_error(None):
                try:
                    regulation = msgspec.json.decode(item, type=Regulation)
                except msgspec.DecodeError as error:
                    raise InputError(str(error)) from None
                validate_rates(regulation)
                self._regulations.append(regulation)
                self._counts["regulation"] += 1

    def build_result(self, previous_regulations: Iterable[Regulation]) -> Messages:
        programs, revision_notes = complete_revisions(self._advisories, previous_regulations)
        if not self._counts and not self._rejected:
            self._notes.append("no message was found")
        return Messages(
            regulations=(*self._regulations, *programs),
            flights=tuple(self._flight_messages),
            weather=build_weather_table(self._weather_rows),
            rejected=tuple(self._rejected),
            notes=tuple(dict.fromkeys(self._notes + revision_notes + summarise_warnings(self._route_warnings))),
            counts=dict(self._counts),
        )

    def _add_raw_message(self, message: RawMessage) -> None:
        if message.kind == "xml":
            self.add_regulation_xml(message.text)
        elif message.kind == "advisory":
            self._add_advisory(message.text)
        elif message.kind in ("adexp", "icao"):
            read_message = read_adexp_message if message.kind == "adexp" else read_icao_message
            flight_message, warnings = read_message(message.text, self._as_of_s, message.resolve_sent_s, self._navdata)
            self._check_known_at(to_datetime(flight_message.known_s or 0))
            self._flight_messages.append(flight_message)
            self._route_warnings += warnings
            self._counts[flight_message.kind.lower()] += 1
        elif message.kind == "weather":
            report_kind, rows = read_weather_report(message, self._as_of_s)
            self._weather_rows += rows
            self._counts[report_kind] += 1
        else:
            raise InputError(
                f"{message.lines[0][:40]!r} is not the start of a flight-plan or slot message, an advisory, "
                "a regulation list, a METAR or a TAF"
            )

    def _add_advisory(self, text: str) -> None:
        advisory = read_advisory(text, self._as_of_s, self._airspace)
        self._check_known_at(advisory.regulation.known_at if advisory.regulation else None)
        self._advisories.append(advisory)
        self._notes += advisory.notes
        self._counts[advisory.kind] += 1

    def _check_known_at(self, known_at: datetime | None) -> None:
        if known_at and known_at.timestamp() > self._max_known_s:
            raise InputError(f"the message is dated {known_at:%Y-%m-%dT%H:%M}Z, which is in the future")

    @contextmanager
    def _reject_on_error(self, subject: str | None, reason_prefix: str = "") -> Iterator[None]:
        """Record an `InputError` from parsing one message as a rejection, and enforce `MAX_MESSAGE_COUNT`."""
        index = self._counts.total() + len(self._rejected)
        if index >= MAX_MESSAGE_COUNT:
            raise TooLargeError(f"the input has more than {MAX_MESSAGE_COUNT} messages; split it")
        try:
            yield
        except TooLargeError:
            raise
        except InputError as error:
            self._rejected.append(Rejected(index, subject, f"{reason_prefix}{error}", "messages"))
