import json
import math

import pytest

from sectorcast.domain.airspace import parse_airspace
from sectorcast.utils.errors import InputError
from support.builders import build_airspace, build_feature_collection, build_ring, build_sector

SQUARE = build_ring(0, 0, 1, 1)


@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        (build_sector("BAD", [[0, 0], [1, 1], [1, 0], [0, 1], [0, 0]]), "Self-intersection"),
        (build_sector("BAD", [[0, 0], [1, 1], [0, 0]]), "fewer than three"),
        (build_sector("BAD", [[0, 0], [1, 1], [2, 2], [0, 0]]), "not a simple ring"),
        (build_sector("BAD", build_ring(0, 0, 1, 95)), "longitude, latitude"),
        (build_sector("BAD", [[0, 0], [1], [1, 1]]), "pairs"),
        (build_sector("BAD", [[0, 0], [1, None], [1, 1]]), "longitude, latitude"),
        (build_sector("BAD", SQUARE, build_ring(5, 5, 6, 6)), "hole lies outside"),
        (build_sector("BAD", SQUARE, SQUARE), "no area"),
        (build_sector("BAD"), "Polygon or MultiPolygon"),
        (build_sector("BAD", SQUARE, floor_fl=300, ceiling_fl=300), "not above"),
        (build_sector("BAD", SQUARE, floor_fl=24500, ceiling_fl=35500), "hundreds of feet"),
        (build_sector("BAD", SQUARE, capacity_per_hour="many"), "not a number"),
        (build_sector("BAD", parts=["NOWHERE"]), "not a sector"),
        (build_sector("BAD", parts=["BAD"]), "circular reference"),
    ],
)
def test_invalid_feature_is_rejected_with_its_sector_id(feature, cause):
    with pytest.raises(InputError, match=f"'BAD'.*{cause}"):
        build_airspace(build_sector("GOOD", SQUARE), feature)


def test_features_with_the_same_id_form_one_sector():
    airspace = build_airspace(
        build_sector("A", SQUARE, ceiling_fl=100, capacity_per_hour=30), build_sector("A", SQUARE, floor_fl=200)
    )
    assert [(p.floor_fl, p.ceiling_fl) for p in airspace.sectors[0].prisms] == [(-math.inf, 100), (200, math.inf)]
    assert airspace.capacity_per_hour.tolist() == [30]
    with pytest.raises(InputError, match="different values"):
        build_airspace(build_sector("A", SQUARE, capacity_per_hour=30), build_sector("A", SQUARE, capacity_per_hour=31))


def test_level_aliases_are_accepted_and_unknown_properties_reported():
    airspace = build_airspace(build_sector(7, SQUARE, MIN_FL="245", max_fl=355, colour="red"))
    assert (airspace.ids, airspace.ignored_properties) == (["7"], ("colour",))
    assert airspace.sectors[0].prisms[0].floor_fl == 245


@pytest.mark.parametrize(
    ("outline", "area"),
    [
        (build_ring(179, 0, -179, 1), 2),
        (build_ring(179, 0, 181, 1), 2),
        (build_ring(-180, 10, 180, 20), 3600),
        ([[0, 80], [120, 80], [-120, 80], [0, 80]], 3600),
        ([[170, 0], [180, 0], [-180, 0], [-170, 0], [-170, 1], [-180, 1], [180, 1], [170, 1], [170, 0]], 20),
    ],
)
def test_edges_span_the_shorter_longitude_difference(outline, area):
    assert build_airspace(build_sector("A", outline)).sectors[0].prisms[0].footprint.area == pytest.approx(area)


def test_version_depends_on_the_content():
    without_capacity, with_capacity = (
        build_feature_collection(build_sector("A", SQUARE)),
        build_feature_collection(build_sector("A", SQUARE, peak_occupancy=9)),
    )
    assert parse_airspace(without_capacity) == parse_airspace(without_capacity) != parse_airspace(with_capacity)


def test_worldwide_fir_file_is_parsed(real_data):
    assert len(parse_airspace(json.loads((real_data / "europe/fir-524.geojson").read_text())).sectors) == 324
