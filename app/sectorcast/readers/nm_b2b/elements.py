"""Parses the Network Manager's replies, and its basic data types from the child at `path` of an XML element."""

import re
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from sectorcast.utils.errors import InputError
from sectorcast.utils.units import METRES_PER_FL

# Levels are in hundreds of feet (F, A), tens of metres (S, M) or metres (SM, MM).
_FL_PER_UNIT = {
    **dict.fromkeys(("F", "A"), 1.0),
    **dict.fromkeys(("S", "M"), 10 / METRES_PER_FL),
    **dict.fromkeys(("SM", "MM"), 1 / METRES_PER_FL),
}


class _NoDoctypeTreeBuilder(TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        # Entities can only be declared in a DOCTYPE, so this prevents entity expansion and external entity attacks.
        raise InputError("XML with a DOCTYPE is not accepted")


def parse_reply(xml: str | bytes) -> Element:
    """Return the root of a successful reply, with namespaces removed."""
    parser = XMLParser(target=_NoDoctypeTreeBuilder())
    try:
        parser.feed(xml)
        root: Element = parser.close()
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"the XML cannot be read: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    check_status(root)
    return root


def check_status(reply: Element) -> None:
    if (status := get_text(reply, ".//status")) not in ("", "OK"):
        raise InputError(f"the Network Manager's reply has the status {status[:40]}")


def parse_interval(element: Element, path: str) -> tuple[datetime, datetime]:
    start, end = parse_time(element, f"{path}/wef"), parse_time(element, f"{path}/unt")
    if end <= start:
        raise InputError(f"unt ({end:%Y-%m-%d %H:%M}) must be later than wef ({start:%Y-%m-%d %H:%M})", path)
    return start, end


def parse_optional_time(element: Element, path: str) -> datetime | None:
    return parse_time(element, path) if get_text(element, path) else None


def parse_time(element: Element, path: str) -> datetime:
    return parse_time_text(get_text(element, path), path.lstrip("./"))


def parse_time_text(text: str, field: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise InputError(f"{text[:40]!r} is not a time such as 2026-08-02 07:00", field) from None


def parse_whole_number(element: Element, path: str) -> float:
    text = get_text(element, path)
    if not re.fullmatch(r"[0-9]{1,5}", text):
        raise InputError(f"{text[:20]!r} is not a whole number from 0 to 99999", path)
    return float(text)


def parse_duration_min(element: Element, path: str) -> float:
    text = get_text(element, path)
    if not re.fullmatch(r"[0-9]{2,5}[0-5][0-9]", text):
        raise InputError(f"{text[:20]!r} is not a duration as hhmm", path)
    return float(text[:-2]) * 60 + float(text[-2:])


def parse_flight_level(element: Element, path: str) -> float | None:
    if not get_text(element, f"{path}/level"):
        return None
    unit = get_text(element, f"{path}/unit").upper() or "F"
    if unit not in _FL_PER_UNIT:
        raise InputError(f"the unit {unit[:20]!r} is not one of {', '.join(_FL_PER_UNIT)}", path)
    return min(parse_whole_number(element, f"{path}/level") * _FL_PER_UNIT[unit], 1000.0)


def is_true(element: Element, path: str) -> bool:
    return get_text(element, path).lower() in ("true", "1")


def get_text(element: Element, path: str) -> str:
    return " ".join((element.findtext(path) or "").split())
