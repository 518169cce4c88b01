"""An airspace, parsed from GeoJSON: sectors, each of which is a union of prisms."""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import shapely

from sectorcast.domain.flows import Flows
from sectorcast.domain.polygons import parse_footprint
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError, TooLargeError

MAX_SECTORS = 5_000
MAX_PRISMS = 50_000
MAX_VERTICES = 2_000_000
MAX_PART_REFERENCES = 500_000
MAX_LEVEL_FL = 1000
MAX_SECTOR_ID_LENGTH = 200
_MAX_REPORTED_ERRORS = 20

# The property names used by EUROCONTROL's exports and by the traffic package.
_PROPERTY_ALIASES = {"min_fl": "floor_fl", "lower": "floor_fl", "max_fl": "ceiling_fl", "upper": "ceiling_fl"}
_LEVELS_BY_NAME = {"GND": 0, "SFC": 0, "MSL": 0, "UNL": math.inf, "UNLTD": math.inf, "UNLIMITED": math.inf}
_LEVEL_PATTERN = re.compile(r"FL?(?P<fl>[0-9]{1,4})|(?P<feet>[0-9]{1,6})FT(?:A?MSL|ALT)?")
_CAPACITY_PROPERTIES = ("capacity_per_hour", "peak_occupancy")
_SUPPORTED_PROPERTIES = {"id", "floor_fl", "ceiling_fl", "parts", "flows", *_CAPACITY_PROPERTIES}


@dataclass(frozen=True)
class Prism:
    """A footprint extruded from `floor_fl` (inclusive) to `ceiling_fl` (exclusive)."""

    footprint: shapely.MultiPolygon
    floor_fl: float = -math.inf
    ceiling_fl: float = math.inf


@dataclass(frozen=True)
class Sector:
    id: str
    prisms: tuple[Prism, ...]
    capacity_per_hour: float | None = None
    peak_occupancy: float | None = None
    # A sector with flows is a traffic volume, which covers only the matching flights.
    flows: Flows | None = None

    @property
    def floor_fl(self) -> float:
        return min(prism.floor_fl for prism in self.prisms)

    @property
    def ceiling_fl(self) -> float:
        return max(prism.ceiling_fl for prism in self.prisms)


@dataclass(frozen=True)
class Airspace:
    """Compared and hashed by `version`, a digest of the GeoJSON features, so that it can be a cache key."""

    version: str
    sectors: tuple[Sector, ...] = field(compare=False)
    ignored_properties: tuple[str, ...] = field(compare=False, default=())
    # Describes the outlines that were repaired.
    notes: tuple[str, ...] = field(compare=False, default=())

    @cached_property
    def ids(self) -> list[str]:
        return [sector.id for sector in self.sectors]

    @cached_property
    def index_by_id(self) -> dict[str, int]:
        return {sector.id: index for index, sector in enumerate(self.sectors)}

    @cached_property
    def capacity_per_hour(self) -> Floats:
        """Per sector; NaN where not declared."""
        return np.array([sector.capacity_per_hour for sector in self.sectors], float)

    @cached_property
    def peak_occupancy(self) -> Floats:
        """Per sector; NaN where not declared."""
        return np.array([sector.peak_occupancy for sector in self.sectors], float)


@dataclass
class _SectorBuilder:
    prisms: list[Prism] = field(default_factory=list)
    part_ids: list[str] = field(default_factory=list)
    capacities: dict[str, float] = field(default_factory=dict)
    flows: Flows | None = None
    repairs: list[str] = field(default_factory=list)


def parse_airspace(collection: Any) -> Airspace:
    """Parse a decoded GeoJSON FeatureCollection.

    Features with the same `id` form one sector. A feature with `parts` is the union of the sectors that it lists.
    """
    features = collection.get("features") if isinstance(collection, dict) else None
    if not isinstance(features, list) or not features:
        raise InputError("expected a GeoJSON FeatureCollection with at least one feature", "features")
    _check_limit(len(features), MAX_PRISMS, "features")
    builders: dict[str, _SectorBuilder] = {}
    property_names: set[str] = set()
    errors: list[tuple[str, str]] = []
    for index, feature in enumerate(features):
        properties = _parse_properties(feature, f"features[{index}]")
        property_names.update(properties)
        try:
            _add_feature(builders.setdefault(properties["id"], _SectorBuilder()), properties, feature.get("geometry"))
        except InputError as error:
            errors.append((f"sector {properties['id']!r}: {error}", f"features[{index}]"))
    if errors:
        raise InputError(_join_messages([message for message, _ in errors]), errors[0][1])
    _check_limit(len(builders), MAX_SECTORS, "sectors")
    sectors = tuple(
        Sector(sector_id, prisms, **builder.capacities, flows=builder.flows)
        for (sector_id, builder), prisms in zip(builders.items(), _resolve_prisms(builders), strict=True)
    )
    footprints = [prism.footprint for builder in builders.values() for prism in builder.prisms]
    _check_limit(int(shapely.get_num_coordinates(footprints).sum()), MAX_VERTICES, "vertices")
    version = hashlib.sha256(msgspec.json.encode(features, order="sorted")).hexdigest()[:16]
    repairs = [f"{sector_id!r} ({builder.repairs[0]})" for sector_id, builder in builders.items() if builder.repairs]
    notes = (f"a tiny defect was repaired in the outline of {_join_messages(repairs)}",) if repairs else ()
    return Airspace(version, sectors, tuple(sorted(property_names - _SUPPORTED_PROPERTIES)), notes)


def _join_messages(messages: list[str]) -> str:
    omitted_count = len(messages) - _MAX_REPORTED_ERRORS
    return "; ".join(messages[:_MAX_REPORTED_ERRORS]) + (f"; and {omitted_count} more" if omitted_count > 0 else "")


def _check_limit(count: int, max_count: int, item_name: str) -> None:
    if count > max_count:
        raise TooLargeError(f"more than {max_count} {item_name} (got {count})", "features")


def _parse_properties(feature: Any, field_path: str) -> dict[str, Any]:
    raw_properties = (feature.get("properties") or {}) if isinstance(feature, dict) else None
    if not isinstance(raw_properties, dict):
        raise InputError(f"expected a GeoJSON Feature whose properties are an object, got {feature!r:.80}", field_path)
    properties = {
        _PROPERTY_ALIASES.get(key.lower(), key.lower()): value
        for key, value in raw_properties.items()
        if value is not None
    }
    sector_id = properties.get("id", feature.get("id"))
    is_valid_type = isinstance(sector_id, str | int) and not isinstance(sector_id, bool)
    if not is_valid_type or not 0 < len(str(sector_id)) <= MAX_SECTOR_ID_LENGTH:
        raise InputError(
            f"the property `id` must name the sector in 1 to {MAX_SECTOR_ID_LENGTH} characters, got {sector_id!r:.40}",
            field_path,
        )
    return properties | {"id": str(sector_id)}


def _add_feature(builder: _SectorBuilder, properties: dict[str, Any], geometry: Any) -> None:
    for name in _CAPACITY_PROPERTIES:
        if name in properties:
            capacity = _parse_number(properties, name)
            if capacity < 0:
                raise InputError(f"{name} must not be negative, got {capacity:g}")
            previous = builder.capacities.setdefault(name, capacity)
            if previous != capacity:
                raise InputError(f"its features have different values for {name}: {previous:g} and {capacity:g}")
    if "flows" in properties:
        flows = _parse_flows(properties["flows"])
        if builder.flows not in (None, flows):
            raise InputError("its features have different values for flows")
        builder.flows = flows
    if "parts" in properties:
        parts = properties["parts"]
        if not isinstance(parts, list) or not parts:
            raise InputError(f"`parts` must be a non-empty list of sector ids, got {parts!r:.40}")
        if geometry is not None:
            raise InputError("a feature with `parts` must have a null geometry")
        builder.part_ids += map(str, parts)
        return
    floor_fl = _parse_level_fl(properties, "floor_fl") if "floor_fl" in properties else 0
    ceiling_fl = _parse_level_fl(properties, "ceiling_fl") if "ceiling_fl" in properties else math.inf
    if ceiling_fl <= floor_fl:
        raise InputError(f"ceiling_fl {ceiling_fl:g} is not above floor_fl {floor_fl:g}")
    for name, level_fl in (("floor_fl", floor_fl), ("ceiling_fl", ceiling_fl)):
        if MAX_LEVEL_FL < level_fl < math.inf:
            raise InputError(
                f"{name} must be a flight level (hundreds of feet) of at most {MAX_LEVEL_FL}, got {level_fl:g}"
            )
    footprint = parse_footprint(geometry, builder.repairs)
    # A floor of zero means the ground, where pressure altitude can be negative.
    builder.prisms.append(Prism(footprint, floor_fl if floor_fl > 0 else -math.inf, ceiling_fl))


def _parse_flows(value: Any) -> Flows:
    try:
        return msgspec.convert(value, Flows)
    except msgspec.ValidationError as error:
        raise InputError(f"flows: {error}") from None


def _parse_level_fl(properties: dict[str, Any], name: str) -> float:
    """Parse a number, or a level as a chart writes it: GND, 2500 FT, FL195 or UNL."""
    text = "".join(str(properties[name]).upper().split())
    if match := _LEVEL_PATTERN.fullmatch(text):
        return float(match["fl"] or int(match["feet"]) / 100)
    return _LEVELS_BY_NAME[text] if text in _LEVELS_BY_NAME else _parse_number(properties, name)


def _parse_number(properties: dict[str, Any], name: str) -> float:
    try:
        value = msgspec.convert(properties[name], float, strict=False)
    except msgspec.ValidationError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{name} is not a number: {str(properties[name])[:40]!r}")
    return value


def _resolve_prisms(builders: dict[str, _SectorBuilder]) -> Iterator[tuple[Prism, ...]]:
    """Yield the prisms of each sector and of all sectors reachable through its `parts`, breadth first."""
    reference_count = 0
    prism_count = 0
    for sector_id in builders:
        member_ids = [sector_id]
        visited_ids = {sector_id}
        for member_id in member_ids:
            reference_count += len(builders[member_id].part_ids)
            for part_id in builders[member_id].part_ids:
                if part_id not in builders or part_id == sector_id:
                    problem = "is a circular reference" if part_id == sector_id else "is not a sector of this airspace"
                    raise InputError(f"sector {member_id!r}: its part {part_id!r} {problem}", "features")
                if part_id not in visited_ids:
                    visited_ids.add(part_id)
                    member_ids.append(part_id)
        prisms = tuple(prism for member_id in member_ids for prism in builders[member_id].prisms)
        prism_count += len(prisms)
        _check_limit(prism_count, MAX_PRISMS, "prisms")
        _check_limit(reference_count, MAX_PART_REFERENCES, "direct and indirect references to `parts`")
        yield prisms
