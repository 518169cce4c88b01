import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def _limit_to_one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def towns():
    """The price depends on `rooms` and on a smooth spatial field that is not among the features."""
    rng = np.random.default_rng(0)
    north, east = rng.random((2, 200))
    rooms, noise = rng.normal(size=(2, 200))
    price = 20 + 2 * rooms + 2 * np.sin(6 * north) + 2 * np.cos(5 * east) + rng.normal(0, 0.2, 200)
    return pl.DataFrame({"Lat": 48 + north, "LON": 2 + east, "rooms": rooms, "noise": noise, "price": price})
