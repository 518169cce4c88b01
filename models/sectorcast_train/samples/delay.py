"""Training rows for the delay models: a flight before departure, as known at an issue time, and its final delay."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.delay_priors import DelayPriors, PriorTable
from sectorcast.forecast.delay.features import DelayInputs, build_delay_inputs, get_issued_delay_min
from sectorcast.utils.arrays import Floats, IdIndex, Ints, concatenate_records
from sectorcast_train.data.sources import Source, sample_by_hash
from sectorcast_train.samples.delay_priors import assign_folds
from sectorcast_train.samples.input_masks import choose_option, sample_input_mask

MAX_ROWS_PER_SNAPSHOT = 450


class DelayRows(NamedTuple):
    features: Floats
    sequence: Floats
    delay_min: Floats

    @property
    def inputs(self) -> DelayInputs:
        return DelayInputs(self.features, self.sequence)


class FinalDelays:
    """The labels: the last ATFM delay of each departed flight, NaN where the source has none."""

    def __init__(self, source: Source) -> None:
        self.delay_min = get_issued_delay_min(source.departed_flights, source.trajectories)
        self.has_slots = source.simulated or source.departed_flights["ctot"].is_not_null().any()
        self._id_index = IdIndex(source.departed_flights["id"])

    def get_delays_min(self, ids: pl.Series) -> Floats:
        return np.append(self.delay_min, np.nan)[self._id_index(ids)]


def select_labelled_rows(
    context: ForecastContext, final_delays: FinalDelays, lead_min: tuple[float, float]
) -> tuple[Ints, Floats]:
    """Return the rows and final delays in minutes of the labelled flights that have not departed.

    `lead_min` is the half-open range of EOBT relative to the issue time.
    """
    status = context.status
    rows = np.flatnonzero(~status.departed & (status.eobt >= lead_min[0]) & (status.eobt < lead_min[1]))
    delay_min = final_delays.get_delays_min(context.flights["id"].gather(rows))
    has_label = ~np.isnan(delay_min)
    return rows[has_label], delay_min[has_label]


def sample_snapshot_rows(
    source: Source, final_delays: FinalDelays, priors: DelayPriors, as_of_s: float, rng: np.random.Generator
) -> DelayRows:
    """Draw up to `MAX_ROWS_PER_SNAPSHOT` rows from the snapshot at `as_of_s`, with randomly masked inputs."""
    # Whoever knows slots knows the regulations too, so the model must learn that none in the input means that there
    # are none. Callers of a model of reported delays often send no regulations although some are in force.
    has_regulations = final_delays.has_slots or rng.random() < 0.4
    mask = replace(sample_input_mask(rng, 0.6), has_regulations=has_regulations)
    ahead_min = choose_option(rng, [240, 420, 600, 1200], p=[0.15, 0.6, 0.2, 0.05])
    snapshot = mask.apply(source, as_of_s, ahead_min * 60)
    if rng.random() < (0.25 if source.simulated else 0.1):
        keys = snapshot.flights[choose_option(rng, ["airline", "id"], p=[0.7, 0.3])]
        share = choose_option(rng, [0.03, 0.15, 0.5])
        snapshot = replace(snapshot, flights=snapshot.flights.filter(sample_by_hash(keys, share, mask.seed)))
    if rng.random() < 0.5:
        snapshot = replace(snapshot, regulations=snapshot.active_regulations)
    context = source.build_context(snapshot)
    rows, delay_min = select_labelled_rows(context, final_delays, (-20, ahead_min - 60))
    selected = rng.permutation(len(rows))[:MAX_ROWS_PER_SNAPSHOT]
    airspace = next(iter(source.airspaces.values()), None) if rng.random() < 0.5 else None
    capacities = source.airport_capacities if rng.random() < 0.5 else None
    inputs = build_delay_inputs(context, rows[selected], airspace, capacities, priors)
    return DelayRows(*inputs, delay_min[selected].astype(np.float32))


def sample_delay_rows(
    source: Source, times_s: Sequence[float], prior_tables: Sequence[PriorTable], day_start_hour: int, seed: int
) -> DelayRows:
    """Draw rows at each issue time. `prior_tables` has one table per fold of `assign_folds`."""
    final_delays = FinalDelays(source)
    rng = np.random.default_rng(seed)
    priors_by_fold = list(map(DelayPriors, prior_tables))
    folds = assign_folds(np.array(times_s), day_start_hour)
    return concatenate_records(
        [
            sample_snapshot_rows(source, final_delays, priors_by_fold[fold], as_of_s, rng)
            for as_of_s, fold in zip(times_s, folds, strict=True)
        ]
    )
