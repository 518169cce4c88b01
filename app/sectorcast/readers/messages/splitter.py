"""Splits raw text into single messages, each with its kind and the heading of its telegram or bulletin."""

import re
from dataclasses import dataclass, field
from typing import Literal

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.readers.common.partial_times import compute_day_start_s, parse_hhmm_s, resolve_issue_time_s
from sectorcast.readers.messages.metar_groups import PRESENT_WEATHER

MessageKind = Literal["adexp", "icao", "advisory", "weather", "xml", "unknown"]

_TIMESTAMP_HEADING = r"(?P<date>\d{4}[/-]\d\d[/-]\d\d \d\d:\d\d)"
_BULLETIN_HEADING = r"(?P<type>[A-Z]{2})[A-Z]{2}\d\d [A-Z]{4} (?P<issued>\d{6})(?: [A-Z]{3})?"
# AFTN: 191108 EGLLZPZX. SITA: .LHRXXBA 191108. Optional data may follow either.
_TELEGRAM_ORIGIN = (
    r"(?P<filed>\d{6}) [A-Z]{8}(?: [^(-].*)?|\.[A-Z0-9]{7}(?: [A-Z0-9]{2,3}/| )(?P<sent>\d{6})(?:[ /][^(-]*)?"
)
_HEADING = re.compile(f"{_TIMESTAMP_HEADING}|{_BULLETIN_HEADING}|{_TELEGRAM_ORIGIN}", re.ASCII)
# Start and end signals, AFTN and SITA addresses, the product line of US bulletins, and separator lines.
_FRAMING = re.compile(
    r"ZCZC\b.*|NNNN|(?:SS|DD|FF|GG|KK)(?: [A-Z]{8})+|Q[A-Z](?: [A-Z0-9]{7})+|(?:TAF|MTR)[A-Z0-9]{3}|[-=*_#]{3,}"
)
# A channel with its sequence number, or additional addresses. Inside a message, such a line is message content.
_ENVELOPE = re.compile(r"[A-Z]{3}\d{3,4}(?: \d{6})?|[A-Z]{8}(?: [A-Z]{8})*|[A-Z]{3}[A-Z0-9]{4}(?: [A-Z0-9]{7})*")
_SEQUENCE_NUMBER = re.compile(r"\d{3}|\d{5}")
# In their order within an advisory. Any of them may be its first line.
_ADVISORY_PREFIXES = ("ATCSCC ADVZY", "MESSAGE:", "CTL ELEMENT:")
_REPORT_LABELS = re.compile(r"(?:(?:METAR|SPECI|TAF|AMD|COR|RTD)(?: |$))+")
_REPORT_START = re.compile(r"(?:METAR|SPECI|TAF)\b|[A-Z][A-Z0-9]{3} (?:(?:TAF|AMD|COR) )*(?:\d{6}Z|NIL\b|[0-3]\d{5}\b)")
_WEATHER_GROUP = re.compile(
    r"[A-Z/+-]{0,6}[\d/][A-Z\d/+-]*|TEMPO|BECMG|INTER|NOSIG|RMK|CAVOK|NS[CW]|NCD|SKC|CLR|AUTO|NIL|CNL|AMD|COR|WS|RE[A-Z]+"
)
_XML_ROOT = re.compile(r"<([A-Za-z][\w:.-]{0,200})")
# The next line is matched once per fragment of the current line, so only a prefix, enough to classify it, is used.
_LOOKAHEAD_CHARS = 200
# Byte-order marks, zero-width spaces, telegram control codes and ANSI colour sequences.
_NON_PRINTING = re.compile(r"[\ufeff\u200b\x01-\x03]|\x1b\[[\d;]*m")
# Word processors and PDF manuals replace hyphens with these.
_UNICODE_DASH = re.compile(r"[\u2010-\u2014\u2212]")
_ADEXP_START = re.compile(r"- ?TITLE\b")
# The message type may be followed by a message number and a reference, as in FPLA/B234.
_ICAO_START = re.compile(r"\( ?(?:FPL|CHG|DLA|CNL|DEP|ARR)(?:[A-Z]{1,4}/[A-Z]{1,4}\d{3}){0,2} ?(?:-|$)")
# Message boundaries within a line: after "=", and before the start of an ADEXP or ICAO message.
_FRAGMENT_BOUNDARY = re.compile(rf"(?<==)(?!=)|(?=-\s?TITLE\b)|(?={_ICAO_START.pattern})", re.IGNORECASE)
_SUBJECT_PATTERNS = {
    "adexp": re.compile(r"-\s?ARCID\s+(\w{1,20})"),
    "icao": re.compile(r"-\s?(\w{1,20})"),
    "advisory": re.compile(r"ELEMENT:\s*(\w{1,20})"),
    "weather": re.compile(r"\b([A-Z][A-Z0-9]{3})\b"),
}


@dataclass
class RawMessage:
    """The unparsed lines of one message. `line_number` is that of its first line in the input, from 1."""

    kind: MessageKind
    line_number: int
    heading: re.Match[str] | None
    lines: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def subject(self) -> str | None:
        """The callsign, control element or airport, which identifies the message in a rejection."""
        pattern = _SUBJECT_PATTERNS.get(self.kind)
        match = pattern.search(self.text.upper()) if pattern else None
        return match[1] if match else None

    def resolve_sent_s(self, as_of_s: float) -> float | None:
        """Return the Unix time in the heading, if any. `as_of_s` supplies the month where the heading has none."""
        if self.heading is None:
            return None
        if timestamp := self.heading["date"]:
            day_start_s = compute_day_start_s(int(timestamp[:4]), int(timestamp[5:7]), int(timestamp[8:10]))
            return day_start_s + parse_hhmm_s(timestamp[11:13] + timestamp[14:])
        return resolve_issue_time_s(self.heading["issued"] or self.heading["filed"] or self.heading["sent"], as_of_s)


class _Splitter:
    """A state machine over upper-case lines. `current` is the message that the next line may continue."""

    def __init__(self) -> None:
        self.messages: list[RawMessage] = []
        self.current: RawMessage | None = None
        self._heading: re.Match[str] | None = None
        self._is_in_taf_bulletin = False
        self._is_in_remarks = False
        self._advisory_prefix_index = 0
        self._bracket_depth = 0

    def consume_line(self, line: str, line_number: int, next_line: str) -> None:
        heading = _HEADING.fullmatch(line)
        if heading or _FRAMING.fullmatch(line) or (_SEQUENCE_NUMBER.fullmatch(line) and _HEADING.fullmatch(next_line)):
            if heading or line == "NNNN":
                self._heading = heading
                self._is_in_taf_bulletin = bool(heading and heading["type"] in ("FT", "FC"))
            self.current = None
            return
        if self.current is None and _ENVELOPE.fullmatch(line) and _is_envelope_line(next_line):
            return
        if kind := self._detect_message_start(line, next_line):
            self._start_message(kind, line_number, line)
        elif self.current is None or (self.current.kind == "weather" and not self._is_report_continuation(line)):
            self._start_message("unknown", line_number, line)
        assert self.current is not None
        if self.current.kind == "icao":
            self._consume_icao_line(self.current, line, line_number, next_line)
            return
        self.current.lines.append(line)
        self._is_in_remarks |= "RMK" in line.split()
        if line.endswith("=") and self.current.kind != "advisory":
            self.current.lines[-1] = line.rstrip("=")
            self.current = None

    def _consume_icao_line(self, message: RawMessage, line: str, line_number: int, next_line: str) -> None:
        """Append `line` up to the bracket that closes `message`, and process any remainder as a new line."""
        for bracket in re.finditer(r"[()]", line):
            self._bracket_depth += 1 if bracket[0] == "(" else -1
            if not self._bracket_depth:
                message.lines.append(line[: bracket.end()])
                self.current = None
                if remainder := line[bracket.end() :].strip(' =",;'):
                    self.consume_line(remainder, line_number, next_line)
                return
        message.lines.append(line)

    def _start_message(self, kind: MessageKind, line_number: int, line: str) -> None:
        self.current = RawMessage(kind, line_number, self._heading)
        self.messages.append(self.current)
        self._is_in_remarks = False
        self._bracket_depth = 0
        if kind == "weather":
            # A bulletin has one TAF label for all of its reports.
            if self._is_in_taf_bulletin and not re.search(r"\d{6}Z", line) and not _REPORT_LABELS.match(line):
                self.current.lines.append("TAF")
            self._is_in_taf_bulletin |= bool(_REPORT_LABELS.fullmatch(line)) and "TAF" in line
        # Only a bulletin heading applies to more than one message.
        if self._heading and not self._heading["issued"]:
            self._heading = None

    def _detect_message_start(self, line: str, next_line: str) -> MessageKind | None:
        """Return the kind of the message that `line` starts, or None if it starts none."""
        current_kind = self.current.kind if self.current else None
        if _ADEXP_START.match(line):
            return "adexp"
        if _ICAO_START.match(line):
            return "icao"
        for prefix_index, prefix in enumerate(_ADVISORY_PREFIXES):
            if line.startswith(prefix):
                is_continuation = current_kind == "advisory" and prefix_index > self._advisory_prefix_index
                self._advisory_prefix_index = prefix_index
                return None if is_continuation else "advisory"
        if self._is_expecting_airport():
            return None
        first_word = line.split()[0]
        if _REPORT_START.match(f"{line} {next_line}" if line == first_word else line):
            return "weather"
        # A report with a malformed time must not be read as more groups of the previous report.
        if current_kind in (None, "weather", "unknown") and _is_airport_code(first_word):
            return "weather"
        return "unknown" if line.startswith("(") and line[4:5] == "-" else None

    def _is_expecting_airport(self) -> bool:
        """Whether the current weather report consists only of labels such as TAF and AMD so far."""
        lines = self.current.lines if self.current and self.current.kind == "weather" else []
        return 0 < len(lines) < 4 and all(map(_REPORT_LABELS.fullmatch, lines))

    def _is_report_continuation(self, line: str) -> bool:
        first_word = line.split()[0].rstrip("=")
        is_group = not first_word or _WEATHER_GROUP.fullmatch(first_word) or PRESENT_WEATHER.fullmatch(first_word)
        return bool(is_group) or self._is_in_remarks or self._is_expecting_airport()


def split_messages(text: str) -> list[RawMessage]:
    """Return the messages in input order, with single spaces and no blank lines. All but XML are in upper case."""
    numbered_lines = [
        (line_number, line)
        for line_number, raw_line in enumerate(text.splitlines(), 1)
        if (line := _normalize_line(raw_line))
    ]
    splitter = _Splitter()
    xml_message: RawMessage | None = None
    xml_root = None
    for index, (line_number, line) in enumerate(numbered_lines):
        if xml_message is None and re.match(r"<[?!A-Za-z]", line):
            xml_message = RawMessage("xml", line_number, None)
            xml_root = None
            splitter.current = None
            splitter.messages.append(xml_message)
        if xml_message is not None:
            xml_message.lines.append(line)
            xml_root = xml_root or _XML_ROOT.search(line)
            if xml_root and f"</{xml_root[1]}>" in line:
                xml_message = None
            continue
        next_line = numbered_lines[index + 1][1][:_LOOKAHEAD_CHARS].upper() if index + 1 < len(numbered_lines) else ""
        for fragment in filter(None, map(str.strip, _FRAGMENT_BOUNDARY.split(line.upper()))):
            splitter.consume_line(fragment, line_number, next_line)
    return [message for message in splitter.messages if message.text.strip()]


def _is_airport_code(word: str) -> bool:
    return len(word) == 4 and not PRESENT_WEATHER.fullmatch(word) and get_airports().find_index(word) != UNKNOWN_AIRPORT


def _is_envelope_line(line: str) -> bool:
    return any(pattern.fullmatch(line) for pattern in (_HEADING, _FRAMING, _ENVELOPE))


def _normalize_line(line: str) -> str:
    return " ".join(_UNICODE_DASH.sub("-", _NON_PRINTING.sub("", line)).split())
