from sectorcast.engine.sectors.outlines import MAX_NEIGHBOURS, compute_outlines
from support.builders import build_airspace, build_ring, build_sector


def test_overlapping_sectors_list_only_their_nearest_neighbours():
    sectors = [build_sector(f"S{n}", build_ring(n / 100, 40, 5 + n / 100, 45)) for n in range(MAX_NEIGHBOURS + 20)]
    assert compute_outlines(build_airspace(*sectors))[0].neighbours == list(range(1, MAX_NEIGHBOURS + 1))
