"""Summaries and outlines of airspaces."""

import msgspec


class AirspaceSummary(msgspec.Struct):
    name: str
    version: str
    sectors: int
    prisms: int
    sectors_with_limits: int
    ignored_properties: list[str]
    has_plan: bool = False
    # What was converted, repaired or left out. Only in the reply to an upload.
    notes: list[str] = []


class AirspaceList(msgspec.Struct):
    airspaces: list[AirspaceSummary]


class SectorOutline(msgspec.Struct, gc=False):
    id: str
    # Rings of [lon, lat]. A point is inside if an odd number of rings enclose it.
    rings: list[list[list[float]]]
    label: list[float]
    floor_fl: float
    ceiling_fl: float | None
    capacity_per_hour: float | None
    peak_occupancy: float | None
    neighbours: list[str]


class SectorOutlines(msgspec.Struct):
    version: str
    sectors: list[SectorOutline]
    ignored_properties: list[str]


class FileSectors(SectorOutlines):
    # The names of the file's properties, any of which may be the `id_property`.
    properties: list[str]
    notes: list[str]
    geojson: msgspec.Raw
