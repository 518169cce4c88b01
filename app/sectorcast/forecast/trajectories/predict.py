"""The weights of each flight's candidate trajectories."""

from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from sectorcast.engine.analogs.analog_set import AnalogSet
from sectorcast.engine.demand.weighted_profile import Members
from sectorcast.engine.trajectory.motion import Motion, measure_motion
from sectorcast.engine.trajectory.priors import TrajectoryPriors
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.forecast.trajectories.ensemble import Ensemble, find_fixed_plans
from sectorcast.forecast.trajectories.features import FEATURE_NAMES, PRIOR, Candidates, build_candidates
from sectorcast.inference.bundle import Bundle, Network
from sectorcast.utils.arrays import Floats, Ints, get_null_mask, take_rows
from sectorcast.utils.errors import InputError
from sectorcast.utils.parallel import map_in_two_chunks
from sectorcast.utils.units import MINUTE_S

NETWORK = "analogs"
# A flight without a destination is continued only while its last track point is younger than this.
MAX_DEAD_RECKONING_AGE_S = 15 * MINUTE_S
# A tracked flight has landed, even if that was not reported, this long after its expected landing.
MAX_LANDING_DELAY_S = 30 * MINUTE_S
# A slower track without a destination is taken to be on the ground.
MIN_AIRBORNE_SPEED_KT = 50.0
# Candidates below these mean weights are dropped. A prior costs far more time than an analog.
MIN_ANALOG_WEIGHT = 0.004
MIN_PRIOR_WEIGHT = 0.06


class TrajectoryModel(NamedTuple):
    network: Network
    priors: TrajectoryPriors

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> TrajectoryModel:
        network = bundle.get_network(NETWORK, FEATURE_NAMES)
        try:
            return cls(network, msgspec.convert(network.record.details.get("priors"), TrajectoryPriors))
        except msgspec.ValidationError as error:
            raise InputError(f"{bundle.name!r}, network {NETWORK!r}: invalid priors: {error}", "model") from None


def predict_ensemble(
    flights: pl.DataFrame,
    trajectories: Trajectories,
    as_of_s: float,
    until_s: float,
    analogs: AnalogSet,
    model: TrajectoryModel,
) -> Ensemble:
    """`trajectories` has one row per row of `flights`. A flight that takes off after `until_s` gets no ensemble."""
    motion = measure_motion(trajectories)
    rows = find_uncertain_flights(flights, trajectories, motion, as_of_s)
    rows = rows[trajectories.anchor_s[rows] < until_s]
    candidates = build_candidates(flights, trajectories, motion, rows, analogs)
    members = _weight_candidates(candidates, trajectories, model.network)
    return Ensemble(flights, trajectories, motion, analogs, model.priors, members)


def find_uncertain_flights(flights: pl.DataFrame, trajectories: Trajectories, motion: Motion, as_of_s: float) -> Ints:
    """Return the rows of the flights that have not landed and can be continued."""
    is_overdue = trajectories.is_tracked & (trajectories.landing_s < as_of_s - MAX_LANDING_DELAY_S)
    has_path = (trajectories.remaining.paths.length_nm > 0) & ~is_overdue
    is_recent = trajectories.anchor_s > as_of_s - MAX_DEAD_RECKONING_AGE_S
    is_open_ended = trajectories.remaining.paths.point_counts == 0
    can_dead_reckon = is_open_ended & is_recent & (motion.ground_speed_kt > MIN_AIRBORNE_SPEED_KT)
    return np.flatnonzero(get_null_mask(flights["aldt"]) & (has_path | can_dead_reckon))


def _weight_candidates(candidates: Candidates, trajectories: Trajectories, network: Network) -> Members:
    def run_chunk(start: int, stop: int) -> list[Floats]:
        return network.run(features=candidates.features[start:stop])

    outputs = map_in_two_chunks(run_chunk, len(candidates.flight))
    logits, time_factor, relative_spread = (np.concatenate(parts).astype(float) for parts in zip(*outputs, strict=True))
    is_prior = candidates.analog == PRIOR
    # The timing forecast supplies the flight time of a plan.
    is_plan = is_prior & (~trajectories.is_tracked | find_fixed_plans(trajectories))[candidates.flight]
    members = Members(
        flight=candidates.flight,
        path=candidates.analog,
        start_s=candidates.start_s,
        time_factor=np.where(is_plan, 1, time_factor),
        relative_spread=np.where(is_plan, 0, relative_spread),
        weights=_normalize_weights(candidates.flight, np.exp(logits.clip(-40, 40))),
    )
    is_heavy = members.weights.mean(axis=1) >= np.where(is_prior, MIN_PRIOR_WEIGHT, MIN_ANALOG_WEIGHT)
    members = take_rows(members, np.flatnonzero(is_heavy))
    return members._replace(weights=_normalize_weights(members.flight, members.weights))


def _normalize_weights(flight: Ints, weights: Floats) -> Floats:
    return np.column_stack([column / np.bincount(flight, column)[flight] for column in weights.T])
