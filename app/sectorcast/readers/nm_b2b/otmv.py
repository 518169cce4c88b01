"""Reads the Network Manager's plan of occupancy traffic monitoring values (OTMV) as sector limits."""

from xml.etree.ElementTree import Element

from sectorcast.readers.nm_b2b.elements import (
    get_text,
    parse_duration_min,
    parse_interval,
    parse_reply,
    parse_whole_number,
)
from sectorcast.schemas.plans import MAX_OCCUPANCY_WINDOW_MIN, MAX_SUSTAINED_MIN, SectorLimit
from sectorcast.utils.errors import InputError


def read_otmv_plan(xml: str | bytes) -> tuple[list[SectorLimit], list[str]]:
    """Return one limit per traffic volume and period of a `retrieveOTMVPlan` reply, and notes on what is not used."""
    root = parse_reply(xml)
    volumes = next(root.iter("tvsOTMVs"), None)
    if volumes is None:
        raise InputError(f"the XML is not an OTMV plan: <{root.tag[:40]}> contains no <tvsOTMVs>")
    limits = []
    notes = []
    for volume in volumes.findall("item"):
        sector_id = get_text(volume, "key")[:200]
        try:
            by_duration = {parse_duration_min(item, "key"): item for item in volume.findall("value/item")}
            if not by_duration:
                continue
            window_min = min(by_duration)
            limits += _read_schedule(sector_id, window_min, by_duration[window_min])
        except InputError as error:
            notes.append(f"traffic volume {sector_id!r} is left out: {error}")
        else:
            if len(by_duration) > 1:
                notes.append(f"traffic volume {sector_id!r}: only its shortest duration, {window_min:g} min, is used")
    return limits, notes


def _read_schedule(sector_id: str, window_min: float, item: Element) -> list[SectorLimit]:
    if window_min > MAX_OCCUPANCY_WINDOW_MIN:
        raise InputError(f"{window_min:g} minutes is more than {MAX_OCCUPANCY_WINDOW_MIN}", "otmvDuration")
    # The client's schedule holds only its own changes; the Network Manager's also holds the default values.
    periods = item.findall("value/nmSchedule/item") or item.findall("value/clientSchedule/item")
    limits = []
    for period in periods:
        peak = _read_threshold(period, "otmv/peak")
        sustained = _read_threshold(period, "otmv/sustained")
        if peak is not None or sustained is not None:
            limit = SectorLimit(
                *parse_interval(period, "applicabilityPeriod"),
                sector_id,
                peak_occupancy=peak,
                sustained_occupancy=sustained,
                sustained_min=None if sustained is None else _read_sustained_min(period),
                occupancy_window_min=window_min,
            )
            limits.append(limit)
    return limits


def _read_threshold(period: Element, path: str) -> float | None:
    return None if period.find(path) is None else parse_whole_number(period, f"{path}/threshold")


def _read_sustained_min(period: Element) -> float:
    """The Network Manager counts once a minute, so each crossing of the threshold is one minute above it."""
    path = "otmv/sustained/crossingOccurrences"
    crossing_count = parse_whole_number(period, path)
    if not 1 <= crossing_count <= MAX_SUSTAINED_MIN:
        raise InputError(f"{crossing_count:g} is not from 1 to {MAX_SUSTAINED_MIN}", path)
    return crossing_count
