"""Input masking: data feeds differ in which fields they report, so training hides a random subset per snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sectorcast.domain.flight_validation import drop_rows, find_rows_without_trajectory
from sectorcast.domain.flights import ACTUAL_TIME_FIELDS, FLIGHT_SCHEMA
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.utils.arrays import to_float_array
from sectorcast.utils.units import MINUTE_S
from sectorcast_train.data.sources import Source, sample_by_hash

HIDDEN_WITH_PLANS_ONLY = (*ACTUAL_TIME_FIELDS, "track", "atfm_delay_min", "registration")
HIDDEN_WITH_PLANS_AND_TAKEOFFS = ("aobt", "aldt", "track", "atfm_delay_min", "registration")
HIDDEN_WITH_SURVEILLANCE_ONLY = tuple(name for name in FLIGHT_SCHEMA if name not in ("id", "callsign", "track"))
_HIDDEN_BY_KIND: dict[str, tuple[str, ...]] = {
    "plans": HIDDEN_WITH_PLANS_ONLY,
    "take-offs": HIDDEN_WITH_PLANS_AND_TAKEOFFS,
}
_HIDING_PROBABILITIES = {
    ("taxi_min",): 0.12,
    ("eet_min",): 0.12,
    ("sibt",): 0.2,
    ("airline",): 0.1,
    ("registration",): 0.2,
    ("route",): 0.15,
    ("track",): 0.4,
    ("ctot", "atfm_delay_min"): 0.15,
}


@dataclass(frozen=True)
class InputMask:
    hidden_fields: tuple[str, ...] = ()
    # Share of aircraft whose registration is hidden.
    unregistered_share: float = 0.0
    # Share of airports whose actual times and tracks are hidden.
    unreported_airport_share: float = 0.0
    # How long a flight remains visible after landing.
    retention_min: float = 120.0
    has_regulations: bool = True
    has_weather: bool = True
    has_radar: bool = True
    seed: int = 0

    def apply(self, source: Source, as_of_s: float, ahead_s: float) -> TrafficSnapshot:
        """Return `source.get_snapshot(as_of_s, ahead_s)` with the masked inputs removed."""
        snapshot = source.get_snapshot(as_of_s, ahead_s)
        is_expired = to_float_array(snapshot.flights["aldt"]) < as_of_s - self.retention_min * MINUTE_S
        flights = snapshot.flights.filter(~is_expired)
        masks = {name: np.ones(len(flights), bool) for name in self.hidden_fields}
        masks.setdefault("registration", sample_by_hash(flights["registration"], self.unregistered_share, self.seed))
        for name, airport in zip((*ACTUAL_TIME_FIELDS, "track"), ("adep", "adep", "ades", "adep"), strict=True):
            masks.setdefault(name, sample_by_hash(flights[airport], self.unreported_airport_share, self.seed))
        flights = flights.with_columns(
            pl.when(pl.Series(~is_hidden)).then(name).alias(name)
            for name, is_hidden in masks.items()
            if is_hidden.any()
        )
        return replace(
            snapshot,
            flights=drop_rows(flights, find_rows_without_trajectory(flights)),
            regulations=snapshot.regulations if self.has_regulations else (),
            weather=snapshot.weather if self.has_weather else snapshot.weather.clear(),
            radar=snapshot.radar if self.has_radar else (),
        )


def choose_option[Option](
    rng: np.random.Generator, options: Sequence[Option], p: Sequence[float] | None = None
) -> Option:
    """Like `Generator.choice`, but without converting the options to NumPy types."""
    return options[rng.choice(len(options), p=p)]


def sample_input_mask(rng: np.random.Generator, full_probability: float = 0.4) -> InputMask:
    """Draw a mask. `full_probability` is the probability of the kind that hides no actual times."""
    other_probabilities = np.array([0.13, 0.13, 0.34]) * (1 - full_probability) / 0.6
    kind = choose_option(rng, ["full", "plans", "take-offs", "any"], p=[full_probability, *other_probabilities])
    hidden_fields = _HIDDEN_BY_KIND.get(kind, ())
    if kind == "any":
        hidden_fields = tuple(name for name in ACTUAL_TIME_FIELDS if rng.random() < 0.25)
    if kind == "any" or rng.random() < 0.25:
        multiplier = 2 if kind == "any" else 1
        for names, probability in _HIDING_PROBABILITIES.items():
            if rng.random() < multiplier * probability:
                hidden_fields += names
    return InputMask(
        hidden_fields,
        unregistered_share=choose_option(rng, [0, 0.2, 0.5], p=[0.4, 0.5, 0.1]),
        unreported_airport_share=rng.uniform(0.1, 0.9) if kind == "any" and rng.random() < 0.25 else 0,
        retention_min=choose_option(rng, [0, 20, 60, 120, 180, 720], p=[0.1, 0.05, 0.1, 0.5, 0.15, 0.1]),
        has_regulations=rng.random() < 0.75,
        has_weather=rng.random() < 0.7,
        has_radar=rng.random() < 0.8,
        seed=int(rng.integers(2**31)),
    )
