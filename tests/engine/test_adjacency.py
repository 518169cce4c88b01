import numpy as np

from sectorcast.engine.sectors.adjacency import get_sector_graph
from sectorcast.utils.memory_cache import MemoryCache
from support.builders import build_airspace, build_ring, build_sector


def get_edge_weights(airspace):
    graph = get_sector_graph(airspace, MemoryCache())
    ids = airspace.ids
    return {
        (ids[row], ids[graph.neighbours[row, column]]): round(float(weight), 3)
        for (row, column), weight in np.ndenumerate(graph.weights)
        if weight
    }


def build_sector_grid(size_deg):
    return [
        build_sector(f"{x}{y}", build_ring(x * size_deg, y * size_deg, (x + 1) * size_deg, (y + 1) * size_deg))
        for x in range(6)
        for y in range(6)
    ]


def test_neighbours_are_independent_of_sector_size_and_feature_order():
    weights = get_edge_weights(build_airspace(*build_sector_grid(0.2)))
    assert {("22", "23"), ("22", "12")} <= weights.keys()
    assert not {("22", "22"), ("22", "55")} & weights.keys()
    assert get_edge_weights(build_airspace(*build_sector_grid(0.2)[::-1])) == weights
    assert get_edge_weights(build_airspace(*build_sector_grid(1))).keys() >= {("22", "23"), ("22", "12")}


def test_single_sector_has_no_edges():
    assert get_edge_weights(build_airspace(build_sector("A", build_ring(0, 0, 1, 1)))) == {}
