"""Infers the flows of a traffic volume from its free-text description, where that is unambiguous."""

import re

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.flows import Flow, Flows

# Phrases that look like a selection of flights but are not, or that select no civil flight.
_IRRELEVANT = re.compile(r"\bDELAY THRESHOLD.*|\bFROM (?:FL ?\d+|GND|SFC)|\bEXCEPT MIL\w*")
# Selections that a flow cannot express: by route, direction or flight rules, or by flows that are not listed.
_UNSUPPORTED = re.compile(
    r"\b(?:VIA|EXCEPT|EXC|EXCL\w*|NOT|NO|WITHOUT|TRANSIT\w*|OVERFL\w*|\w*BOUND|FLOWS?|VFR|JETS?|PROPS?|VICE)\b"
)
_SELECTION = re.compile(r"\b(?:ARR(?:S|IVALS?)?|DEP(?:S|ARTURES?)?|DEST\w*|FROM|ONLY|NON|TRAFFIC|TFC)\b")
_AIRPORTS = r"[A-Z]{4}(?: ?(?:[+/,]|AND|OR) ?[A-Z]{4}){0,50}"
_ARRIVALS = r"(?:ARR(?:S|IVALS?)?|DEST)"
_DEPARTURES = r"DEP(?:S|ARTURES?)?"
_FLOW_PATTERNS = {
    "ades": re.compile(rf"\b(?:({_AIRPORTS}) {_ARRIVALS}|{_ARRIVALS}(?: TO)?:? ({_AIRPORTS}))\b"),
    "adep": re.compile(rf"\b(?:({_AIRPORTS}) {_DEPARTURES}|{_DEPARTURES}(?: FROM)?:? ({_AIRPORTS}))\b"),
}
_EXCLUDED_AIRPORT = re.compile(r"\bNON[- ]([A-Z]{4}) (?:TRAFFIC|TFC)\b")
_MAX_LENGTH = 2000


class AmbiguousDescriptionError(ValueError):
    """The description selects some flights, but not in a form that can be read."""


def check_aerodrome_description(description: str) -> None:
    """Raise `AmbiguousDescriptionError` if the description covers only part of an aerodrome's movements."""
    text = _IRRELEVANT.sub("", description.upper())
    if _UNSUPPORTED.search(text) or re.search(r"\bARR\w* FROM\b|\bDEP\w* TO\b", text):
        raise AmbiguousDescriptionError


def read_airspace_flows(description: str) -> Flows | None:
    """Return the flows in the description of a sector or point, or None if it selects no particular flights."""
    text = _IRRELEVANT.sub("", description.upper())
    if len(text) > _MAX_LENGTH or _UNSUPPORTED.search(text):
        raise AmbiguousDescriptionError
    if not _SELECTION.search(text):
        return None
    exclude = []
    for airport in _EXCLUDED_AIRPORT.findall(text):
        exclude += [Flow(adep=_parse_airports(airport)), Flow(ades=_parse_airports(airport))]
    text = _EXCLUDED_AIRPORT.sub("", text)
    # "A + B" adds two flows, whereas "DEP A DEST B" is one flow with two conditions.
    include = []
    for field, pattern in _FLOW_PATTERNS.items():
        include += [Flow(**{field: _parse_airports(before or after)}) for before, after in pattern.findall(text)]
        text = pattern.sub("", text)
    has_unread_selection = _SELECTION.search(text.replace("ONLY", "")) or re.search(r"\bTO\b", text)
    is_sum = len(include) == 1 or "+" in text
    if has_unread_selection or not (exclude or include) or (include and not is_sum):
        raise AmbiguousDescriptionError
    return Flows(tuple(include), tuple(exclude))


def _parse_airports(text: str) -> tuple[str, ...]:
    codes = tuple(re.findall(r"\b[A-Z]{4}\b", text))
    if not codes or any(get_airports().find_index(code) == UNKNOWN_AIRPORT for code in codes):
        raise AmbiguousDescriptionError
    return codes
