from pathlib import Path

import esda
import libpysal
import numpy as np
import pytest
import shapely
from scipy import sparse

from sectorcast_train.spatial.teachers import MODELS, fit_teacher
from sectorcast_train.spatial.weights import (
    NEAREST_NEIGHBOUR_COUNT,
    WEIGHT_BUILDERS,
    build_contiguity_weights,
    build_distance_weights,
    build_nearest_weights,
    compute_morans_i,
    to_cartesian_nm,
)

POINTS = np.random.default_rng(0).random((600, 2))


@pytest.fixture(scope="module")
def columbus():
    """Read the files bundled with libpysal directly, because its example API may start a download."""
    directory = Path(libpysal.__file__).parent / "examples" / "columbus"
    table, weights = (
        libpysal.io.open(str(directory / "columbus.dbf")),
        libpysal.io.open(str(directory / "columbus.gal")),
    )
    neighbours = weights.read()
    neighbours.transform = "r"
    crime, *features = (np.array(table.by_col(name)) for name in ("CRIME", "INC", "HOVAL"))
    table.close()
    weights.close()
    return np.column_stack(features), neighbours, crime


@pytest.mark.parametrize(
    ("model", "expected"), [("lag", -182.674), ("error", -183.749), ("sdm", -181.639), ("sdem", -181.779)]
)
def test_log_likelihoods_match_published_columbus_values(columbus, model, expected):
    features, neighbours, crime = columbus
    teacher = fit_teacher(model, features, sparse.csr_array(neighbours.sparse), crime)
    assert teacher.log_likelihood == pytest.approx(expected, abs=5e-4)


def test_morans_i_matches_esda(columbus):
    _, neighbours, crime = columbus
    expected = esda.Moran(crime, neighbours, permutations=0).I
    assert compute_morans_i(crime, sparse.csr_array(neighbours.sparse)) == pytest.approx(expected)


def sample_from_model(model):
    """Return features, weights, a target sampled from `model`, and the target's true mean and covariance."""
    rng = np.random.default_rng(1)
    weights = build_nearest_weights(POINTS)
    features = rng.normal(size=(len(POINTS), 2))
    inverse_filter = np.linalg.inv(np.eye(len(POINTS)) - 0.7 * weights)
    mean = 1 + features @ [2, -1] + (weights @ features @ [1.5, 0] if model in ("sdm", "sdem") else 0)
    mean = inverse_filter @ mean if model in ("lag", "sdm") else mean
    return (
        features,
        weights,
        mean + inverse_filter @ rng.normal(size=len(POINTS)),
        mean,
        inverse_filter @ inverse_filter.T,
    )


@pytest.mark.parametrize("model", MODELS)
def test_true_parameters_and_conditional_means_are_recovered(model):
    features, weights, target, mean, covariance = sample_from_model(model)
    teacher = fit_teacher(model, features, weights, target)
    assert teacher.dependence == pytest.approx(0.7, abs=0.08)
    assert teacher.coefficients[1:3] == pytest.approx([2, -1], abs=0.15)
    # The textbook conditional mean of a normal distribution, from the true parameters.
    expected = mean[500:] + covariance[500:, :500] @ np.linalg.solve(covariance[:500, :500], (target - mean)[:500])
    assert np.std(teacher.predict(features, weights, target[:500]) - expected) < 0.25 * np.std(expected - mean[500:])


@pytest.mark.parametrize("model", MODELS)
def test_leave_one_out_matches_the_prediction_without_that_label(model):
    features, weights, target, *_ = sample_from_model(model)
    teacher = fit_teacher(model, features, weights, target)
    expected = teacher.predict(features, weights, target[:-1])
    assert teacher.predict_leave_one_out(features, weights, target)[-1] == pytest.approx(expected[0])


def test_collinear_and_constant_features_do_not_change_the_likelihood(columbus):
    features, neighbours, crime = columbus
    padded = np.column_stack([features, 2 * features[:, 0], np.zeros(len(crime)), np.ones(len(crime))])
    teacher = fit_teacher("sdem", padded, sparse.csr_array(neighbours.sparse), crime)
    assert teacher.log_likelihood == pytest.approx(-181.779, abs=5e-4)


def test_nearest_weights_match_libpysal():
    expected = libpysal.weights.KNN(POINTS, NEAREST_NEIGHBOUR_COUNT).full()[0] / NEAREST_NEIGHBOUR_COUNT
    np.testing.assert_allclose(build_nearest_weights(POINTS).toarray(), expected)


def test_contiguity_weights_connect_touching_voronoi_cells():
    points = POINTS[:40]
    cells = shapely.voronoi_polygons(
        shapely.multipoints(points), extend_to=shapely.box(-1e3, -1e3, 1e3, 1e3), ordered=True
    )
    is_touching = shapely.touches(*np.meshgrid(*[shapely.get_parts(cells)] * 2))
    np.testing.assert_array_equal(build_contiguity_weights(points).toarray() > 0, is_touching)


def test_distance_weights_decrease_with_distance_and_connect_isolated_points():
    weights = build_distance_weights(np.column_stack([[*range(20), 1000], np.zeros(21)])).toarray()
    assert weights[10, 11] > weights[10, 12] > weights[10, 13] > weights[10, 19] == 0
    assert weights[20, 19] == 1


@pytest.mark.parametrize("name", WEIGHT_BUILDERS)
def test_weights_are_unaffected_by_the_antimeridian(name):
    lat, lon = 20 * POINTS[:80].T
    across_antimeridian, shifted = (
        WEIGHT_BUILDERS[name](to_cartesian_nm(lat, (lon + east + 180) % 360 - 180)) for east in (170, 0)
    )
    np.testing.assert_allclose(across_antimeridian.toarray(), shifted.toarray(), atol=1e-9)


@pytest.mark.parametrize("name", WEIGHT_BUILDERS)
@pytest.mark.parametrize("points", [np.repeat(POINTS[:5], 30, axis=0), POINTS[:30, [0, 0]]], ids=["repeated", "line"])
def test_duplicate_and_collinear_points_give_valid_weights(name, points):
    weights = WEIGHT_BUILDERS[name](points)
    assert not weights.diagonal().any()
    np.testing.assert_allclose(weights.sum(axis=1), 1)
