"""Reads the `FLT INCL` field of an FAA advisory, which can limit a program to some airlines or aircraft."""

import re

from sectorcast.domain.flows import Flow, Flows

_CARRIERS = re.compile(r"\bCARRIERS? ((?:[A-Z]{3}(?: AND |[ ,/]+)){1,50}?)ONLY\b")
# Phrases that restate the departure scope or the control element.
_UNRESTRICTED = re.compile(
    r"\bFLIGHTS IN \w+ DYNAMIC FLIGHT LIST|\b(?:ALL|CNDN|AND|CONTIGUOUS|US|DEP|DEPARTURES|FLIGHTS|AIRCRAFT)\b"
)


def read_included_flights(text: str) -> tuple[Flows | None, str | None]:
    """Return the `flows` and the `unknown_flows` of the regulation."""
    if re.search(r"\w", _UNRESTRICTED.sub("", _CARRIERS.sub("", text))):
        return None, text[:200]
    airlines = [code for codes in _CARRIERS.findall(text) for code in re.findall(r"\w+", codes) if code != "AND"]
    return Flows(include=(Flow(airlines=tuple(airlines[:50])),)) if airlines else None, None
