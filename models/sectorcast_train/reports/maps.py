"""The geometry of the report's maps, in SVG coordinates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import Proj

from sectorcast.engine.trajectory.geodesy import to_lat_lon, to_unit_vectors
from sectorcast.utils.arrays import Floats
from sectorcast_train.backtest.locations import Shape
from sectorcast_train.backtest.results import LocationKind, LocationScores

WIDTH = 520
MAX_HEIGHT = 480
MARGIN = 22
MAX_LAYERS = 4
MAX_AIRPORT_LABELS = 14
MAX_FEATURES = {"sector": None, "arrival airport": 250, "city pair": 80}
COLOUR_COUNT = 7
# Limits the zoom on a map with a single airport.
MIN_EXTENT_M = 200_000
_GRID_STEPS_DEG = (1, 2, 5, 10, 20, 30)


class MapFeature(NamedTuple):
    location: LocationScores
    # SVG path data. Empty for an airport.
    path: str
    x: float
    y: float
    # From 0 to 1, increasing with the number of cases.
    weight: float


class Label(NamedTuple):
    text: str
    x: float
    y: float


class Layer(NamedTuple):
    title: str
    features: list[MapFeature]


class Map(NamedTuple):
    width: int
    height: int
    grid_path: str
    grid_labels: list[Label]
    airport_labels: list[Label]
    layers: list[Layer]
    # The number of locations that are on no layer.
    hidden_count: int


class ColourScale(NamedTuple):
    name: str
    # The boundaries between the `COLOUR_COUNT` classes.
    thresholds: list[float]

    def get_css_class(self, value: float) -> str:
        return f"{self.name}{np.searchsorted(self.thresholds, value)}"


def build_error_scale(values: Sequence[float]) -> ColourScale:
    """Return equal steps over the range of `values`, ignoring outliers."""
    low, high = np.quantile(values, [0.02, 0.98])
    return ColourScale("error", np.linspace(low, high, COLOUR_COUNT + 1)[1:-1].tolist())


def build_bias_scale(values: Sequence[float]) -> ColourScale:
    limit = np.quantile(np.abs(values), 0.95) or 1
    return ColourScale("bias", np.linspace(-limit, limit, COLOUR_COUNT + 1)[1:-1].tolist())


def build_map(locations: Sequence[LocationScores], shapes: Mapping[str, Shape], kind: LocationKind) -> Map:
    """Stacked sectors are drawn on separate layers. Of airports and city pairs, only the busiest are drawn."""
    candidates = locations if kind == "sector" else _drop_remote_locations(locations)
    visible = sorted(candidates, key=lambda location: -location.cases)[: MAX_FEATURES[kind]]
    viewport = _Viewport([shapes[location.id] for location in visible])
    features = []
    for location in visible:
        shape = shapes[location.id]
        path = viewport.build_arc(shape.lines[0]) if kind == "city pair" else viewport.build_path(shape.lines)
        weight = (location.cases / visible[0].cases) ** 0.5
        features.append(MapFeature(location, path, *viewport.project_point(shape.lon, shape.lat), weight))
    layers = _split_into_layers(features, shapes) if kind == "sector" else [Layer("", features)]
    hidden_count = len(locations) - len({feature.location.id for layer in layers for feature in layer.features})
    labels: list[Label] = []
    for code, lon, lat in (airport for location in visible for airport in shapes[location.id].airports):
        x, y = viewport.project_point(lon, lat)
        if len(labels) < MAX_AIRPORT_LABELS and all(abs(other.x - x) > 50 or abs(other.y - y) > 25 for other in labels):
            labels.append(Label(code, x, y))
    return Map(WIDTH, viewport.height, *viewport.build_grid(), labels, layers, hidden_count)


def _drop_remote_locations(locations: Sequence[LocationScores]) -> list[LocationScores]:
    """Drop distant locations with few cases, such as islands, which would force a much smaller scale."""
    lat, lon, cases = np.array([(location.lat, location.lon, location.cases) for location in locations]).T
    points = to_unit_vectors(lat, lon)
    distances = np.linalg.norm(points - np.average(points, axis=0, weights=cases), axis=1)
    max_distance = 1.25 * np.quantile(distances, 0.97, weights=cases, method="inverted_cdf")
    return [location for location, distance in zip(locations, distances, strict=True) if distance <= max_distance]


def _split_into_layers(features: Sequence[MapFeature], shapes: Mapping[str, Shape]) -> list[Layer]:
    """Choose the flight levels that show the most sectors. Large sectors come first, so as not to cover small ones."""
    areas = [sum(shapely.Polygon(ring).area for ring in shapes[feature.location.id].lines) for feature in features]
    features = [features[index] for index in np.argsort(areas)[::-1]]
    floor_fl = np.array([shapes[feature.location.id].floor_fl for feature in features])
    ceiling_fl = np.array([shapes[feature.location.id].ceiling_fl for feature in features])
    masks_by_level = {level: (floor_fl <= level) & (level < ceiling_fl) for level in np.unique(floor_fl).tolist()}
    is_hidden = np.ones(len(features), bool)
    levels: list[float] = []
    while is_hidden.any() and len(levels) < MAX_LAYERS:
        levels.append(max(masks_by_level, key=lambda level: (masks_by_level[level] & is_hidden).sum()))
        is_hidden &= ~masks_by_level[levels[-1]]
    layers = []
    for level in sorted(levels, reverse=True):
        title = f"at FL {level:.0f}" if level > 0 else "at the lowest level"
        on_level = [features[index] for index in np.flatnonzero(masks_by_level[level])]
        layers.append(Layer(title if len(levels) > 1 else "", on_level))
    return layers


class _Viewport:
    """An equal-area projection centred on `shapes`, so that the antimeridian and the poles need no special case."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        points = np.vstack([line for shape in shapes for line in shape.lines or [np.array([shape.lon, shape.lat])]])
        self._lat, self._lon = map(float, to_lat_lon(to_unit_vectors(points[:, 1], points[:, 0]).sum(axis=0)))
        self._projection = Proj(proj="laea", lat_0=self._lat, lon_0=self._lon, ellps="sphere")
        points_m = self._to_metres(points)
        min_m, max_m = np.nanmin(points_m, axis=0), np.nanmax(points_m, axis=0)
        self._centre_m = (min_m + max_m) / 2
        self._extent_m = np.maximum(max_m - min_m, MIN_EXTENT_M)
        self._scale = float(((np.array([WIDTH, MAX_HEIGHT]) - 2 * MARGIN) / self._extent_m).min())
        self.height = round(self._extent_m[1] * self._scale) + 2 * MARGIN

    def project_points(self, lon_lat: Floats) -> Floats:
        offsets = (self._to_metres(lon_lat) - self._centre_m) * self._scale * [1, -1]
        return (offsets + np.array([WIDTH, self.height]) / 2).round(1)

    def project_point(self, lon: float, lat: float) -> tuple[float, float]:
        [(x, y)] = self.project_points(np.array([[lon, lat]])).tolist()
        return x, y

    def build_arc(self, endpoints: Floats) -> str:
        """The arc curves to the right, so that it does not cover the arc of the opposite direction."""
        start, end = self.project_points(endpoints)
        control_point = (start + end) / 2 + 0.1 * (end - start)[::-1] * [-1, 1]
        return "M{:g},{:g}Q{:.1f},{:.1f} {:g},{:g}".format(*start, *control_point, *end)

    def build_path(self, lines: Sequence[Floats]) -> str:
        """The lines are simplified to a fraction of a pixel."""
        projected = map(self.project_points, lines)
        simplified = (shapely.LineString(xy[~np.isnan(xy[:, 0])]).simplify(0.2) for xy in projected)
        return "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in line.coords) for line in simplified)

    def build_grid(self) -> tuple[str, list[Label]]:
        """Return the meridians and parallels, and labels where they cross the bottom edge and the left edge."""
        extent_deg = self._extent_m.max() / 111_000
        step = next((step for step in _GRID_STEPS_DEG if extent_deg / step <= 7), _GRID_STEPS_DEG[-1])
        lons = (self._lon // step + np.arange(-7, 8)) * step
        lats = (self._lat // step + np.arange(-7, 8)) * step
        lons = lons[np.abs(lons - self._lon) < 170]
        lats = lats[np.abs(lats) < 90]
        meridians = [np.column_stack(np.broadcast_arrays(lon, np.linspace(lats[0], lats[-1], 600))) for lon in lons]
        parallels = [np.column_stack(np.broadcast_arrays(np.linspace(lons[0], lons[-1], 600), lat)) for lat in lats]
        labels = []
        for lon, line in zip(lons, meridians, strict=True):
            x, y = self._find_first_visible_point(line)
            if y > self.height - 10:
                labels.append(Label(_format_degrees((lon + 180) % 360 - 180, "WE"), x + 3, self.height - 4))
        for lat, line in zip(lats, parallels, strict=True):
            x, y = self._find_first_visible_point(line)
            if x < 10 and y < self.height - 16:
                labels.append(Label(_format_degrees(lat, "SN"), 3, y - 3))
        return self.build_path(meridians + parallels), labels

    def _find_first_visible_point(self, line: Floats) -> tuple[float, float]:
        """Return NaN if no point of `line` is in the area that has room for a label."""
        x, y = self.project_points(line).T
        indices = np.flatnonzero((x > 0) & (x < WIDTH - 30) & (y > 12) & (y < self.height))
        return (x[indices[0]], y[indices[0]]) if len(indices) else (np.nan, np.nan)

    def _to_metres(self, lon_lat: Floats) -> Floats:
        points_m = np.column_stack(self._projection(lon_lat[:, 0], lon_lat[:, 1]))
        return np.where(np.isfinite(points_m), points_m, np.nan)


def _format_degrees(value: float, hemispheres: str) -> str:
    """`hemispheres` has the letters for negative and for positive values."""
    return f"{abs(value):g}°{hemispheres[int(value > 0)] if value else ''}"
