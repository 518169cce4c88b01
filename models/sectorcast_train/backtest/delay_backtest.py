"""The delay backtest. Each day is one worker task."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sectorcast.domain.charging import Charging
from sectorcast.forecast.delay.features import DelayInputs, get_delay_feature_names, get_tabular_feature_names
from sectorcast.forecast.delay.predict import LATE_TREES, MEAN_TREES, NETWORK, DelayModel
from sectorcast.utils.arrays import concatenate_records
from sectorcast.utils.errors import InputError
from sectorcast_train.backtest.calibration import compute_tail_shares
from sectorcast_train.backtest.delay import compute_delay_scores
from sectorcast_train.backtest.delay_day import BASELINES, SERVED, TREES, ZERO, DelayOptions, score_delay_day
from sectorcast_train.backtest.locations import build_airport_shapes
from sectorcast_train.backtest.models import Model, load_models
from sectorcast_train.backtest.replay import CATALOGUE_DAYS, Replay
from sectorcast_train.backtest.results import Backtest, ForecastSpec, Metric
from sectorcast_train.backtest.summary import BacktestSetup, summarize_backtest
from sectorcast_train.backtest.sums import DaySums, collect_days
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.sources import Source
from sectorcast_train.workers import Workers

IMPORTANCE_SAMPLE_SIZE = 1500
# The step of the finite differences, in standard deviations of the input.
GRADIENT_STEP = 0.05

DELAY = ForecastSpec(
    name=NETWORK,
    title="ATFM delay",
    scores_key="scores",
    scorer=compute_delay_scores,
    metrics={
        "mae": Metric("MAE"),
        "rmse": Metric("RMSE"),
        "r2": Metric("R²", 1, (-np.inf, 1)),
        "auc": Metric("AUC", 1, (0, 1)),
        "brier_skill": Metric("Brier skill", 1, (-np.inf, 1)),
        "rmse_up_to_60": Metric("RMSE ≤ 60"),
        "rmse_over_60": Metric("RMSE > 60"),
    },
    primary_metric="rmse",
    unit="minutes",
    cases_label="flight forecasts",
    location_kind="arrival airport",
    horizon_label="Maximum minutes to off-block",
    scores_description="Each flight's final delay, in minutes. The MAE is of the median where a method has one. AUC "
    "and Brier skill are for a delay of 15 minutes or more. The last two columns split the flights by final delay. "
    "In the table of take-off delay, a model gives its take-off delay, and every other method its ATFM delay.",
    bias_description="forecast minus actual minutes",
    importance_description="Each input's share of the network's gradient, per standard deviation of the input.",
)


def load_delay_models(names_or_directories: Sequence[str]) -> list[Model]:
    features_by_network = {
        NETWORK: get_delay_feature_names(),
        MEAN_TREES: get_tabular_feature_names(),
        LATE_TREES: get_tabular_feature_names(),
    }
    return load_models(names_or_directories, features_by_network, (SERVED, TREES, *BASELINES))


def run_delay_backtest(
    archive: Archive, times_s: Sequence[float], models: Sequence[Model], options: DelayOptions, workers: Workers
) -> Backtest:
    no_labels = f"{archive.name} has no usable labels: no flight to score has an atfm_delay_min or a ctot"
    if not archive.partitions.has_delays:
        raise InputError(no_labels)
    models_by_key = {SERVED: models[0]} | {model.name: model for model in models[1:]}
    blocks = archive.split_into_blocks(times_s, CATALOGUE_DAYS, block_days=1)
    shared_models = workers.broadcast(models_by_key)
    sample_size = math.ceil(IMPORTANCE_SAMPLE_SIZE / len(blocks))
    tasks = (
        (block.load_source(), archive.charging, block.times_s, shared_models, options, sample_size) for block in blocks
    )
    samples = []

    def iterate_days() -> Iterator[DaySums]:
        for day, sample in filter(None, workers.map(_score_block, tasks, "Backtest", len(blocks))):
            samples.append(sample)
            yield day

    period = collect_days(iterate_days())
    if not period.totals:
        raise InputError(no_labels)
    period = period.drop_duplicate_methods(dict.fromkeys(BASELINES[1:], ZERO))
    model = DelayModel(models[0].bundle)
    part_labels = {part: f"{models[0].name}: {part} alone" for part in (TREES, model.details.architecture)}
    reported_options = {
        "lead, minutes": "{} to {}".format(*options.lead_min),
        "hidden fields": ", ".join(options.hidden_fields) or "none",
    }
    return summarize_backtest(
        BacktestSetup(
            DELAY, archive.base_source, times_s, models_by_key, list(part_labels), reported_options, part_labels
        ),
        period,
        build_airport_shapes(list(period.pooled["locations"])),
        compute_tail_shares(period.pooled["coverage"][SERVED]),
        _compute_importance(model, concatenate_records(samples)),
    )


def _score_block(
    source: Source,
    charging: Charging | None,
    times_s: Sequence[float],
    models: Mapping[str, Model],
    options: DelayOptions,
    sample_size: int,
) -> tuple[DaySums, DelayInputs] | None:
    replay = Replay(source, options.hidden_fields, charging=charging)
    bundles = {key: model.bundle for key, model in models.items()}
    return score_delay_day(source, replay, times_s, bundles, options.lead_min, sample_size)


def _compute_importance(model: DelayModel, sample: DelayInputs) -> dict[str, float]:
    """The paper's measure: each input's share of the mean absolute gradient, per standard deviation of the input."""
    base_min = model.predict_with_network(sample).mean_min
    gradients = []
    for input_name, values in sample._asdict().items():
        for column in range(values.shape[-1]):
            step = GRADIENT_STEP * values[..., column].std()
            if not step:
                gradients.append(0.0)
                continue
            perturbed = values.copy()
            perturbed[..., column] += step
            perturbed_min = model.predict_with_network(sample._replace(**{input_name: perturbed})).mean_min
            gradients.append(np.abs(perturbed_min - base_min).mean())
    shares = np.array(gradients) / max(sum(gradients), 1e-12)
    return dict(zip(get_delay_feature_names(), shares.tolist(), strict=True))
