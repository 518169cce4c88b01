"""The sector Brier score of route forecasts: for a certain forecast, the number of sectors that it gets wrong."""

import numpy as np
import polars as pl
from scipy import sparse

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.services.route_choice import RouteResult
from sectorcast.utils.arrays import Floats


class RouteCrossings:
    """The sectors of `airspace` that each option of `result` would cross, and that each flight of `flown` did cross.

    `flown` has the rows of `result.flights`. An option is flown at the level that `catalogue` expects for its flight.
    """

    def __init__(self, airspace: Airspace, result: RouteResult, flown: pl.DataFrame, catalogue: Catalogue) -> None:
        options = result.choice.options
        self._option_flight = options["flight"].to_numpy()
        plans = result.flights.with_columns(pl.coalesce("cruise_fl", catalogue.estimate_cruise_fl(result.flights)))
        planned = plans[self._option_flight].with_columns(route=result.choice.routes["route"].gather(options["route"]))
        self._planned = _find_crossed_sectors(airspace, planned)
        self._flown = _find_crossed_sectors(airspace, flown)

    def compute_squared_errors(self, probability: Floats) -> sparse.csr_array:
        """Return [flights, sectors]. `probability` is per option, and is normalized over each flight's options."""
        flight = self._option_flight
        weight = probability / np.maximum(np.bincount(flight, probability), 1e-12)[flight]
        weights = sparse.csr_array((weight, (flight, np.arange(len(flight)))), (self._flown.shape[0], len(flight)))
        return (weights @ self._planned - self._flown).power(2)


def _find_crossed_sectors(airspace: Airspace, flights: pl.DataFrame) -> sparse.csr_array:
    profile = compute_sector_profile(airspace, build_trajectories(flights))
    indices = profile.flight, profile.sector
    visit_counts = sparse.csr_array((np.ones(len(profile.flight)), indices), (len(flights), len(airspace.sectors)))
    return visit_counts.sign()
