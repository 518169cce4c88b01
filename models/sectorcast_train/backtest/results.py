"""The result types of a backtest. The field names of `Report` and its members are the keys of the JSON report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from sectorcast_train.backtest.calibration import Coverage, ReliabilityBin
from sectorcast_train.backtest.intervals import Scorer
from sectorcast_train.backtest.locations import MoransI, Shape

Interval = tuple[float, float]
Outcome = Literal["better", "worse", "no clear difference", "too few days"]
LocationKind = Literal["sector", "arrival airport", "city pair"]


class Metric(NamedTuple):
    label: str
    # The score of a perfect forecast.
    ideal: float = 0.0
    # Confidence intervals are clipped to this range.
    bounds: Interval = (0.0, np.inf)


@dataclass(frozen=True)
class ForecastSpec:
    """How one kind of forecast is scored, and the report's text for it."""

    # The name of its network in a bundle.
    name: str
    title: str
    # The key of the scores in the JSON report.
    scores_key: str
    scorer: Scorer
    metrics: Mapping[str, Metric]
    # The metric of the verdict, the horizon chart and the map. Lower is better.
    primary_metric: str
    unit: str
    cases_label: str
    location_kind: LocationKind
    horizon_label: str
    scores_description: str
    bias_description: str
    importance_description: str


class Method(msgspec.Struct):
    label: str
    # A part is a stage or a variant of a model. It is scored, but the verdict does not treat it as a baseline.
    role: Literal["model", "baseline", "part"]
    trained_on: str | None = None


class Comparison(msgspec.Struct):
    """The first model's `measure` minus that of the method `against`, paired by day."""

    against: str
    measure: str
    difference: float
    interval: Interval
    outcome: Outcome
    sentence: str


class Scores(msgspec.Struct):
    """`scores` and `intervals` are keyed by method, then by metric."""

    cases: int
    days: int
    scores: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, Interval]]


class LocationScores(msgspec.Struct):
    """`error` is the primary metric. It and `bias` are keyed by method."""

    id: str
    lat: float
    lon: float
    cases: int
    error: dict[str, float]
    bias: dict[str, float]


class Report(Scores):
    forecast: str
    source: str
    simulated: bool
    first_issue: str
    last_issue: str
    issue_times: int
    options: dict[str, str]
    confidence: float
    # The model under test comes first.
    methods: dict[str, Method]
    verdict: list[Comparison]
    warnings: list[str]
    # The scores on subsets of the cases, such as storm-hit sectors.
    parts: dict[str, Scores]
    by_horizon: dict[float, Scores]
    by_place: list[LocationScores]
    morans_i: dict[str, MoransI]
    # `calibration` and `importance` describe the first model.
    calibration: dict[str, float]
    coverage: dict[str, list[Coverage]]
    # Keyed by event, then by model.
    reliability: dict[str, dict[str, list[ReliabilityBin]]]
    importance: dict[str, float]


class Backtest(NamedTuple):
    spec: ForecastSpec
    report: Report
    # Keyed by the ids in `report.by_place`.
    shapes: Mapping[str, Shape]
