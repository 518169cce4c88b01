"""Generates airport weather, its effect on capacity, and observations and forecasts of it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airport_weather import NO_CEILING_FT, PHENOMENA, WEATHER_SCHEMA
from sectorcast.simulation.regions import RegionAirports
from sectorcast.simulation.scenario import STEP_S, STEPS_PER_HOUR, Scenario
from sectorcast.simulation.storms import CORE_DBZ, Storms
from sectorcast.simulation.winds import Winds
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S, to_times

RAIN_DBZ = 22.0
# Per airport and day. Fog forms only in light wind.
FOG_PROBABILITY = 0.1
FORECAST_PERIOD_STEPS = 3 * STEPS_PER_HOUR
PERIODS_PER_FORECAST = 8
# Reflectivity is sampled at the airport and at four approach points about 12 nm away.
_SAMPLE_LAT_OFFSETS_DEG = np.array([0, 0.2, -0.2, 0, 0])[:, None, None]
_SAMPLE_LON_OFFSETS_DEG = np.array([0, 0, 0, 0.3, -0.3])[:, None, None]


class AirportWeather(NamedTuple):
    """Weather conditions. For the ground truth, each array has the shape (airports, steps)."""

    wind_kt: Floats
    wind_from_deg: Floats
    temperature_c: Floats
    overhead_dbz: Floats
    # From 0 to 1.
    fog_density: Floats
    # The fraction of the sample points under storm cores.
    storm_fraction: Floats

    @property
    def capacity_factor(self) -> Floats:
        """The fraction of the good-weather capacity that is available."""
        wind_factor = 1 - 0.02 * (self.wind_kt - 20).clip(0, 20)
        return (1 - 0.45 * self.fog_density) * (1 - 0.7 * self.storm_fraction) * wind_factor


def generate_airport_weather(
    scenario: Scenario, airports: RegionAirports, storms: Storms, winds: Winds
) -> AirportWeather:
    rng = scenario.create_event_rng("airport weather")
    lat, lon = airports.lat[:, None], airports.lon[:, None]
    time_s = scenario.steps_s
    dbz = storms.sample_dbz(lat + _SAMPLE_LAT_OFFSETS_DEG, lon + _SAMPLE_LON_OFFSETS_DEG, time_s)
    storm_fraction = ((dbz - CORE_DBZ + 6) / 10).clip(0, 1).mean(axis=0)
    north_kt, east_kt = winds.compute_components_kt(lat, lon, time_s)
    surface_wind_ratio = scenario.create_layout_rng("exposure").uniform(0.16, 0.32, lat.shape)
    surface_wind_kt = np.hypot(north_kt, east_kt) * surface_wind_ratio

    local_time_s = time_s + airports.utc_offset_s[:, None]
    hour = local_time_s % DAY_S / HOUR_S
    day = (local_time_s // DAY_S - local_time_s.min() // DAY_S).astype(np.int64)
    daily_index = np.arange(len(lat))[:, None], day
    daily_shape = len(lat), day.max() + 1
    is_foggy_day = rng.random(daily_shape) < FOG_PROBABILITY * rng.exponential(size=daily_shape[1])
    fog_end_hour = rng.uniform(7.5, 12, daily_shape)[daily_index]
    fog_density = np.minimum(hour - 2, fog_end_hour - hour).clip(0, 1) * ((13 - surface_wind_kt) / 4).clip(0, 1)
    return AirportWeather(
        wind_kt=surface_wind_kt + 14 * storm_fraction,
        wind_from_deg=(np.degrees(np.arctan2(-east_kt, -north_kt)) - 25) % 360,
        temperature_c=42 - 0.55 * lat + 5 * np.cos((hour - 15) * np.pi / 12) - north_kt / 12 - 6 * storm_fraction,
        overhead_dbz=dbz[0],
        fog_density=np.where(is_foggy_day[daily_index], fog_density, 0.0),
        storm_fraction=storm_fraction,
    )


def generate_weather_reports(scenario: Scenario, airports: RegionAirports, truth: AirportWeather) -> pl.DataFrame:
    """Return a weather table with an observation every half hour and a 24-hour forecast every six hours."""
    rng = scenario.create_event_rng("weather reports")
    airport, step = (axis.ravel() for axis in np.mgrid[: len(airports.size), : len(scenario.steps_s) : 2])
    observed = AirportWeather(*(values[airport, step] for values in truth))
    observed = observed._replace(wind_kt=observed.wind_kt * rng.lognormal(0, 0.12, len(step)))
    time_s = scenario.steps_s[step]
    observations = _build_report_table(airports, airport, observed, known_at=time_s + 3 * MINUTE_S, start=time_s)
    tables = [observations.with_columns(forecast=False), *_generate_forecasts(scenario, airports, truth, rng)]
    reports = pl.concat(tables, how="diagonal")
    reports = reports.select(pl.col(name).cast(dtype) for name, dtype in WEATHER_SCHEMA.items())
    return reports.sort("known_at", maintain_order=True)


def _generate_forecasts(
    scenario: Scenario, airports: RegionAirports, truth: AirportWeather, rng: np.random.Generator
) -> list[pl.DataFrame]:
    """Return a table of prevailing conditions and a table of temporary thunderstorm warnings."""
    period_count = len(scenario.steps_s) // FORECAST_PERIOD_STEPS
    grid = np.mgrid[: len(airports.size), :period_count:2, :PERIODS_PER_FORECAST].reshape(3, -1)
    airport, first_period, lead_periods = grid[:, grid[1] + grid[2] < period_count]
    period = first_period + lead_periods
    row_count = len(period)
    steps = (period * FORECAST_PERIOD_STEPS)[:, None] + np.arange(FORECAST_PERIOD_STEPS)
    actual = AirportWeather(*(values[airport[:, None], steps] for values in truth))
    start_s = scenario.steps_s[steps[:, 0]]
    times_s = {
        "known_at": scenario.steps_s[first_period * FORECAST_PERIOD_STEPS] - HOUR_S,
        "start": start_s,
        "end": start_s + FORECAST_PERIOD_STEPS * STEP_S,
    }
    # Misses increase with the lead time. False alarms increase with the storms at other airports.
    is_detected = rng.random(row_count) < 0.85 - 0.04 * lead_periods
    prevailing = AirportWeather(
        wind_kt=actual.wind_kt.min(axis=1) * rng.lognormal(0.05, 0.12 + 0.02 * lead_periods),
        wind_from_deg=(actual.wind_from_deg[:, FORECAST_PERIOD_STEPS // 2] + rng.normal(0, 15, row_count)) % 360,
        temperature_c=np.full(row_count, np.nan),
        overhead_dbz=np.zeros(row_count),
        fog_density=np.where(is_detected, actual.fog_density.mean(axis=1), 0.0) * rng.uniform(0.7, 1.2, row_count),
        storm_fraction=np.zeros(row_count),
    )
    has_storm = actual.storm_fraction.max(axis=1) > 0.1
    storm_frequency = np.bincount(period, has_storm) / np.bincount(period)
    has_warning = (has_storm & is_detected) | (rng.random(row_count) < 1.5 * storm_frequency[period])
    temporary = prevailing._replace(
        wind_kt=prevailing.wind_kt + 10,
        overhead_dbz=np.full(row_count, CORE_DBZ),
        storm_fraction=np.full(row_count, 0.6),
    )
    is_prob40 = rng.random(row_count) < np.where(has_storm, 0.7, 0.3)
    probability = pl.Series(np.where(is_prob40, 0.4, 0.3))
    warnings = _build_report_table(airports, airport, temporary, **times_s)
    return [
        _build_report_table(airports, airport, prevailing, **times_s).with_columns(forecast=True),
        warnings.with_columns(forecast=True, probability=probability).filter(has_warning),
    ]


def _build_report_table(
    airports: RegionAirports, airport: Ints, weather: AirportWeather, **times_s: Floats
) -> pl.DataFrame:
    """Return one report per element of `airport`, with values rounded as in a METAR."""
    rain_intensity = ((weather.overhead_dbz - RAIN_DBZ) / 30).clip(0, 1)
    fog_density = weather.fog_density.clip(0, 1)
    has_fog_ceiling = fog_density >= 0.2
    visibility_m = np.minimum(10_000 * 0.025**fog_density, 10_000 * 0.15**rain_intensity)
    ceiling_ft = np.minimum(np.where(has_fog_ceiling, 2000 * 0.05**fog_density, np.inf), 4000 * 0.25**rain_intensity)
    # The first matching phenomenon is reported.
    conditions = {
        "thunderstorm": weather.storm_fraction > 0.1,
        "fog": visibility_m < 1000,
        "rain": rain_intensity > 0,
        "mist": visibility_m < 5000,
    }
    phenomenon = np.select(list(conditions.values()), [PHENOMENA.index(name) for name in conditions])
    has_gusts = (weather.wind_kt > 17) | (weather.storm_fraction > 0.1)
    table = pl.DataFrame(
        {
            "airport": airports.icao.gather(airport),
            "wind_kt": weather.wind_kt.round(),
            "gust_kt": np.where(has_gusts, (1.4 * weather.wind_kt + 12 * weather.storm_fraction).round(), np.nan),
            "wind_from_deg": weather.wind_from_deg.round(-1),
            "visibility_m": visibility_m.round(-2),
            "ceiling_ft": np.where((rain_intensity > 0) | has_fog_ceiling, ceiling_ft.round(-2), NO_CEILING_FT),
            "temperature_c": weather.temperature_c.round(),
            "phenomenon": pl.Series(PHENOMENA).gather(phenomenon),
            **times_s,
        },
        nan_to_null=True,
    )
    return table.with_columns(to_times(pl.col(list(times_s))))
