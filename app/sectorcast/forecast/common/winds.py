"""Current winds and arrival queues, inferred from recent flight times.

A ridge regression explains each landed flight's overrun (actual minus planned flight time) by a coarse wind field
along its route and by its two airports. The fit then predicts the overrun of the flights that have not landed.

The design matrix is sparse. Row `i` has the values `loadings[i]` in the columns `terms[i]`.
"""

import math

import numpy as np

from sectorcast.forecast.common.aggregation import WeightedSamples
from sectorcast.forecast.common.flight_status import FlightStatus
from sectorcast.utils.arrays import Floats, Ints, jit_compile

NODE_SPACING_DEG = 6.0
GRID_COLUMNS = int(360 / NODE_SPACING_DEG)
GRID_ROWS = int(180 / NODE_SPACING_DEG) + 2
WIND_TERMS = 2 * GRID_COLUMNS * GRID_ROWS
SAMPLES_PER_FLIGHT = 3
TERMS_PER_FLIGHT = 8 * SAMPLES_PER_FLIGHT + 4
MAX_ITERATIONS = 10
TOLERANCE = 1e-5


def estimate_overrun_min(status: FlightStatus, overrun: WeightedSamples) -> Floats:
    """Return each flight's expected overrun, given the observed `overrun` in minutes."""
    if not len(overrun.rows):
        return np.zeros(len(status))
    paths = status.trajectories.remaining.paths
    endpoints = np.array(
        [paths.get_first(paths.lat), paths.get_first(paths.lon), paths.get_last(paths.lat), paths.get_last(paths.lon)]
    )
    endpoints[np.isnan(endpoints)] = 0
    terms, loadings = _build_design_matrix(endpoints, status.flying, status.adep, status.ades)
    term_count = WIND_TERMS + 10 * status.airport_count + 10
    # The overrun of a long flight has more variance.
    weight = overrun.weight / (0.5 + status.flying[overrun.rows] / 200)
    solution = _solve_ridge(terms[overrun.rows], loadings[overrun.rows], weight, overrun.value, term_count)
    return _multiply(terms, loadings, solution)


def _solve_ridge(terms: Ints, loadings: Floats, weight: Floats, target: Floats, term_count: int) -> Floats:
    """Solve the normal equations by conjugate gradients with a diagonal preconditioner."""
    diagonal = 1 + _multiply_transposed(terms, loadings**2, weight, term_count)
    solution = np.zeros(term_count)
    residual = _multiply_transposed(terms, loadings, weight * target, term_count)
    direction = np.zeros(term_count)
    previous_norm = 1.0
    convergence_threshold = TOLERANCE**2 * (residual @ residual)
    for _ in range(MAX_ITERATIONS):
        if residual @ residual <= convergence_threshold:
            break
        preconditioned = residual / diagonal
        norm = float(residual @ preconditioned)
        direction = preconditioned + norm / previous_norm * direction
        previous_norm = norm
        weighted = weight * _multiply(terms, loadings, direction)
        product = direction + _multiply_transposed(terms, loadings, weighted, term_count)
        step = norm / (direction @ product)
        solution = solution + step * direction
        residual = residual - step * product
    return solution


@jit_compile
def _multiply(terms: Ints, loadings: Floats, by_term: Floats) -> Floats:
    """Multiply the design matrix by a vector."""
    result = np.empty(len(terms))
    for flight in range(len(terms)):
        total = 0.0
        for term in range(TERMS_PER_FLIGHT):
            total += loadings[flight, term] * by_term[terms[flight, term]]
        result[flight] = total
    return result


@jit_compile
def _multiply_transposed(terms: Ints, loadings: Floats, by_flight: Floats, term_count: int) -> Floats:
    """Multiply the transposed design matrix by a vector."""
    result = np.zeros(term_count)
    for flight, value in enumerate(by_flight):
        for term in range(TERMS_PER_FLIGHT):
            result[terms[flight, term]] += loadings[flight, term] * value
    return result


@jit_compile
def _build_design_matrix(endpoints: Floats, flying_min: Floats, adep: Ints, ades: Ints) -> tuple[Ints, Floats]:
    """Return `terms` and `loadings`. The loadings are scaled so that every coefficient has a prior variance of one."""
    terms = np.empty((len(adep), TERMS_PER_FLIGHT), np.uint32)
    loadings = np.empty((len(adep), TERMS_PER_FLIGHT))
    for flight in range(len(adep)):
        lat, lon = endpoints[0, flight], endpoints[1, flight]
        north = endpoints[2, flight] - lat
        east_deg = (endpoints[3, flight] - lon + 180) % 360 - 180
        east = east_deg * math.cos(math.radians(lat + north / 2))
        per_degree = min(flying_min[flight], 360) / 110 / SAMPLES_PER_FLIGHT / (math.hypot(north, east) + 1e-6)
        term = 0
        for sample in range(SAMPLES_PER_FLIGHT):
            fraction = (sample + 0.5) / SAMPLES_PER_FLIGHT
            x = (lon + fraction * east_deg + 540) / NODE_SPACING_DEG
            y = (lat + fraction * north + 90) / NODE_SPACING_DEG
            for column in (int(x), int(x) + 1):
                for row in (int(y), int(y) + 1):
                    node_weight = (1 - abs(x - column)) * (1 - abs(y - row)) * per_degree
                    node = 2 * (row * GRID_COLUMNS + column % GRID_COLUMNS)
                    terms[flight, term], loadings[flight, term] = node, node_weight * east
                    terms[flight, term + 1], loadings[flight, term + 1] = node + 1, node_weight * north
                    term += 2
        # The runway configuration lengthens the route more from some directions than from others.
        quadrant = 2 * (north > east) + (north > -east)
        arrival = WIND_TERMS + 10 * ades[flight]
        departure = WIND_TERMS + 10 * adep[flight] + 5
        terms[flight, term], loadings[flight, term] = arrival + 4, 0.45
        terms[flight, term + 1], loadings[flight, term + 1] = arrival + quadrant, 0.35
        terms[flight, term + 2], loadings[flight, term + 2] = departure + 4, 0.15
        terms[flight, term + 3], loadings[flight, term + 3] = departure + quadrant, 0.2
    return terms, loadings
