"""Winds at cruising level: a constant westerly plus travelling waves with periods of a few days."""

from typing import NamedTuple

import numpy as np

from sectorcast.simulation.scenario import Scenario
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import DAY_S

WESTERLY_KT = 30.0
WAVE_COUNT = 4


class Winds(NamedTuple):
    """One row per wave."""

    amplitude_kt: Floats
    direction_rad: Floats
    wavelength_deg: Floats
    period_s: Floats
    phase_rad: Floats

    def compute_components_kt(self, lat: Floats, lon: Floats, time_s: Floats) -> tuple[Floats, Floats]:
        """Return the northward and eastward components, in the broadcast shape of the arguments."""
        north_kt = np.zeros(1)
        east_kt = np.full(1, WESTERLY_KT)
        for amplitude_kt, direction_rad, wavelength_deg, period_s, phase_rad in zip(*self, strict=True):
            distance_deg = lat * np.cos(direction_rad) + lon * np.sin(direction_rad)
            cycles = distance_deg / wavelength_deg - time_s / period_s % 1
            transverse_kt = amplitude_kt * np.sin((2 * np.pi * cycles + phase_rad).astype(np.float32))
            north_kt = north_kt - transverse_kt * np.sin(direction_rad)
            east_kt = east_kt + transverse_kt * np.cos(direction_rad)
        return north_kt, east_kt


def generate_winds(scenario: Scenario) -> Winds:
    rng = scenario.create_layout_rng("winds")
    return Winds(
        amplitude_kt=rng.uniform(12, 30, WAVE_COUNT),
        direction_rad=rng.uniform(0, np.pi, WAVE_COUNT),
        wavelength_deg=rng.uniform(25, 70, WAVE_COUNT),
        period_s=rng.uniform(2 * DAY_S, 7 * DAY_S, WAVE_COUNT),
        phase_rad=rng.uniform(0, 2 * np.pi, WAVE_COUNT),
    )
