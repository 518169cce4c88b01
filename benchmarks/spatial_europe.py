"""Spill-over of daily arrival ATFM delay between European airports: train on one year, score the next.

python -m benchmarks.spatial_europe apt_dly_2017.csv.bz2 apt_dly_2018.csv.bz2

The data is © EUROCONTROL. This prints a report, and keeps neither the data nor a model of it.
"""

import argparse
import bz2
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.teachers import MODELS, fit_teacher
from sectorcast_train.spatial.weights import WEIGHT_BUILDERS, compute_morans_i, to_cartesian_nm

MIN_DAILY_ARRIVALS = 30
HISTORY_DAYS = 28
VALIDATION_DAYS = 91
LIGHTGBM_PARAMETERS = {
    "learning_rate": 0.04,
    "num_leaves": 15,
    "min_data_in_leaf": 100,
    "num_threads": 1,
    "verbosity": -1,
}
TREE_COUNT = 200


class Panel(NamedTuple):
    """The first two axes are day and airport. The features of a day depend only on earlier days."""

    features: Floats
    # log(1 + minutes of delay per arrival), because a few extreme days would otherwise dominate every score.
    delay: Floats

    def slice_days(self, first: int, last: int | None) -> Panel:
        return Panel(self.features[first:last], self.delay[first:last])

    @property
    def rows(self) -> Floats:
        return self.features.reshape(self.delay.size, -1)

    def add_spatial_lags(self, weights: sparse.csr_array) -> Panel:
        return self._replace(features=np.concatenate([self.features, weights.toarray() @ self.features], axis=2))


def read_years(earlier: Path, later: Path) -> tuple[Panel, Floats, int]:
    """Return the panel, the airports' coordinates, and the number of its days in the earlier year."""
    names = {"FLT_ARR_1": "arrivals", "DLY_APT_ARR_1": "minutes", "DLY_APT_ARR_W_1": "weather_minutes"}
    first, second = (
        pl.read_csv(bz2.decompress(path.read_bytes()), infer_schema=False).select(
            pl.col(list(names)).cast(pl.Float64).name.map(names.__getitem__), day="FLT_DATE", airport="APT_ICAO"
        )
        for path in (earlier, later)
    )
    first_days = first["day"].n_unique()
    daily_arrivals = first.group_by("airport").agg(pl.col("arrivals").sum() / first_days).sort("airport")
    codes = daily_arrivals.filter(pl.col("arrivals") >= MIN_DAILY_ARRIVALS)["airport"]
    codes = codes.filter(get_airports().find_indices(codes) != UNKNOWN_AIRPORT)
    table = pl.concat([first, second])
    # A blank delay means that the airport had no regulation, and a missing day that it had no arrival.
    arrivals, minutes, weather_minutes = (
        table.pivot("airport", index="day", values=name, aggregate_function="sum")
        .sort("day")[codes.to_list()]
        .fill_null(0)
        .to_numpy()
        for name in names.values()
    )
    delay, weather = (np.log1p(values / np.maximum(arrivals, 1)) for values in (minutes, weather_minutes))
    features = np.array([_build_features(day, delay, weather, arrivals) for day in range(HISTORY_DAYS, len(delay))])
    indices = get_airports().find_indices(codes)
    points = to_cartesian_nm(get_airports().lat[indices], get_airports().lon[indices])
    return Panel(features, delay[HISTORY_DAYS:]), points, first_days - HISTORY_DAYS


def _build_features(day: int, delay: Floats, weather: Floats, arrivals: Floats) -> Floats:
    month = slice(day - HISTORY_DAYS, day)
    same_weekday = delay[month][::7].mean(axis=0)
    week = delay[day - 7 : day].mean(axis=0)
    traffic = np.log1p(arrivals[day - 7])
    relative_traffic = traffic - np.log1p(arrivals[month].mean(axis=0))
    return np.column_stack(
        [
            delay[day - 1],
            delay[month].mean(axis=0),
            delay[day - 2],
            week,
            same_weekday,
            weather[day - 1],
            traffic,
            relative_traffic,
        ]
    )


def predict_with_teacher(model: str, weights: sparse.csr_array, labelled: Panel, test: Panel) -> tuple[Floats, float]:
    """The weights are block-diagonal by day, so no label of a test day affects its forecast."""
    teacher = fit_teacher(model, labelled.rows, _repeat_by_day(weights, len(labelled.delay)), labelled.delay.ravel())
    return teacher.predict(test.rows, _repeat_by_day(weights, len(test.delay)), np.empty(0)), teacher.dependence


def predict_with_trees(labelled: Panel, test: Panel) -> Floats:
    booster = lightgbm.train(LIGHTGBM_PARAMETERS, lightgbm.Dataset(labelled.rows, labelled.delay.ravel()), TREE_COUNT)
    return np.asarray(booster.predict(test.rows))


def _repeat_by_day(weights: sparse.csr_array, days: int) -> sparse.csr_array:
    return sparse.kron(sparse.eye_array(days), weights, format="csr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("years", type=Path, nargs=2)
    panel, points, labelled_day_count = read_years(*parser.parse_args().years)
    labelled, test = panel.slice_days(0, labelled_day_count), panel.slice_days(labelled_day_count, None)
    training, validation = labelled.slice_days(0, -VALIDATION_DAYS), labelled.slice_days(-VALIDATION_DAYS, None)
    weights_by_name = {name: build_weights(points) for name, build_weights in WEIGHT_BUILDERS.items()}

    def compute_validation_mse(forecast: Floats) -> float:
        return float(np.mean((forecast - validation.delay.ravel()) ** 2))

    model, name = min(
        ((model, name) for model in MODELS for name in weights_by_name),
        key=lambda choice: compute_validation_mse(
            predict_with_teacher(choice[0], weights_by_name[choice[1]], training, validation)[0]
        ),
    )
    trees_weights_name = min(
        weights_by_name,
        key=lambda n: compute_validation_mse(
            predict_with_trees(
                training.add_spatial_lags(weights_by_name[n]), validation.add_spatial_lags(weights_by_name[n])
            )
        ),
    )
    teacher_forecast, dependence = predict_with_teacher(model, weights_by_name[name], labelled, test)
    print(f"{len(points)} airports, {len(test.delay)} days. Teacher {model}, {name} weights: {dependence:.3f}")
    forecasts = {
        "yesterday": test.rows[:, 0],
        "mean of 28 days": test.rows[:, 1],
        "least squares": LinearRegression().fit(labelled.rows, labelled.delay.ravel()).predict(test.rows),
        "teacher": teacher_forecast,
        "LightGBM": predict_with_trees(labelled, test),
        f"LightGBM with lags ({trees_weights_name})": predict_with_trees(
            *(part.add_spatial_lags(weights_by_name[trees_weights_name]) for part in (labelled, test))
        ),
    }
    weekly = []
    for method, forecast in forecasts.items():
        residuals = test.delay - forecast.reshape(test.delay.shape)
        mse = np.mean(residuals**2)
        morans_i = np.mean([compute_morans_i(day, weights_by_name["nearest"]) for day in residuals])
        print(f"{method}: MSE {mse:.5f}, R2 {1 - mse / test.delay.var():.4f}, daily Moran's I {morans_i:.3f}")
        # Paired by week, because the errors of consecutive days are correlated.
        weekly.append((residuals[: len(residuals) // 7 * 7] ** 2).reshape(-1, 7 * len(points)).mean(axis=1))
    for label, (baseline, spatial) in {
        "teacher against least squares": weekly[2:4],
        "LightGBM's lags": weekly[4:],
    }.items():
        change = spatial.mean() / baseline.mean() - 1
        p_value = stats.ttest_rel(spatial, baseline).pvalue
        print(
            f"{label}: MSE {change:+.2%}, "
            f"better in {(spatial < baseline).sum()} of {len(baseline)} weeks, p {p_value:.3f}"
        )


if __name__ == "__main__":
    main()
