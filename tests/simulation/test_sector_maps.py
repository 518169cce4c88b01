import numpy as np
import pytest
import shapely

from sectorcast.domain.airspace import parse_airspace
from sectorcast.simulation.sector_maps import points_between, random_sector_map


@pytest.mark.parametrize(("count", "layered"), [(1, True), (2, True), (40, True), (128, False)])
@pytest.mark.parametrize("airport_lon", [[-122.0, -74.0, -80.0], [170.0, -170.0, 179.0]])
def test_every_point_is_in_exactly_one_sector(count, layered, airport_lon):
    airport_lat, airport_lon = np.array([37.0, 41.0, 26.0]), np.array(airport_lon)
    lat, lon = points_between(airport_lat, airport_lon, np.roll(airport_lat, 1), np.roll(airport_lon, 1))
    airspace = parse_airspace(random_sector_map(lat, lon, count, layered, seed=count))
    assert len(airspace.sectors) == count
    for fl in (0, 300, 400):
        prisms = [
            prism for sector in airspace.sectors for prism in sector.prisms if prism.floor_fl <= fl < prism.ceiling_fl
        ]
        assert (sum(shapely.contains_xy(prism.footprint, lon[:300], lat[:300]) for prism in prisms) == 1).all()


def test_single_position_gives_the_requested_sector_count():
    assert len(parse_airspace(random_sector_map(np.array([50.0]), np.array([8.0]), 6)).sectors) == 6
