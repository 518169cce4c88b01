"""Four spatial regressions fitted by maximum likelihood, and their predictions for unlabelled locations.

lag    y = rho W y + X b + e            error  y = X b + u,  u = lambda W u + e
SDM    lag, with W X added to X         SDEM   error, with W X added to X
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import spsolve
from spreg.ml_error import err_c_loglik_sp
from spreg.ml_lag import lag_c_loglik_sp

from sectorcast.utils.arrays import Floats, Ints

MODELS = ("sdem", "sdm", "lag", "error")
_LAGGED_TARGET_MODELS = {"lag", "sdm"}
_LAGGED_FEATURE_MODELS = {"sdm", "sdem"}
_MAX_DEPENDENCE = 0.995


@dataclass(frozen=True)
class SpatialRegression:
    model: str
    # rho for a lagged target, lambda for a lagged error.
    dependence: float
    # The linearly independent columns of the design matrix, and their coefficients.
    columns: Ints
    coefficients: Floats
    log_likelihood: float

    def predict(self, features: Floats, weights: sparse.csr_array, labels: Floats) -> Floats:
        """Return the conditional mean of the unlabelled rows.

        `features` and `weights` cover the labelled rows, whose targets are `labels`, followed by the unlabelled rows.
        """
        mean, precision = self._compute_moments(features, weights)
        labelled_count = len(labels)
        weighted_residuals = precision[labelled_count:, :labelled_count] @ (labels - mean[:labelled_count])
        return mean[labelled_count:] - spsolve(precision[labelled_count:, labelled_count:].tocsc(), weighted_residuals)

    def predict_leave_one_out(self, features: Floats, weights: sparse.csr_array, labels: Floats) -> Floats:
        """Return each row's conditional mean given all other rows, so that no soft label copies its true label."""
        mean, precision = self._compute_moments(features, weights)
        return labels - precision @ (labels - mean) / precision.diagonal()

    def _compute_moments(self, features: Floats, weights: sparse.csr_array) -> tuple[Floats, sparse.csr_array]:
        """Return the mean of the targets, and their precision matrix up to a constant factor."""
        spatial_filter = sparse.eye_array(len(features), format="csr") - self.dependence * weights
        mean = _build_design_matrix(self.model, features, weights)[:, self.columns] @ self.coefficients
        if self.model in _LAGGED_TARGET_MODELS:
            mean = spsolve(spatial_filter, mean)
        return mean, (spatial_filter.T @ spatial_filter).tocsr()


def fit_teacher(model: str, features: Floats, weights: sparse.csr_array, target: Floats) -> SpatialRegression:
    """Fit one of `MODELS` to `features` (rows, features) and `target` (rows,), with `weights` (rows, rows).

    spreg's concentrated likelihoods are maximised directly, because its model classes also invert a dense matrix for
    standard errors that are not needed here.
    """
    design = _build_design_matrix(model, features, weights)
    columns = _find_independent_columns(design)
    row_count = len(target)
    x, y = design[:, columns], target[:, None]
    lagged_x, lagged_y = weights @ x, weights @ y
    matrices = sparse.identity(row_count, format="csc"), sparse.csc_matrix(weights)
    if model in _LAGGED_TARGET_MODELS:
        residuals = (values - x @ np.linalg.lstsq(x, values)[0] for values in (y, lagged_y))
        objective, arguments = lag_c_loglik_sp, (row_count, *residuals, *matrices)
    else:
        objective, arguments = err_c_loglik_sp, (row_count, y, lagged_y, x, lagged_x, *matrices)
    # If the features determine the target exactly, the objective takes the logarithm of zero.
    with np.errstate(divide="ignore", invalid="ignore"):
        optimum = optimize.minimize_scalar(
            lambda dependence: np.asarray(objective(dependence, *arguments)).item(),
            bounds=(-_MAX_DEPENDENCE, _MAX_DEPENDENCE),
            options={"xatol": 1e-4},
        )
    filtered_x = x if model in _LAGGED_TARGET_MODELS else x - optimum.x * lagged_x
    coefficients = np.linalg.lstsq(filtered_x, y - optimum.x * lagged_y)[0][:, 0]
    log_likelihood = float(-optimum.fun - row_count / 2 * (np.log(2 * np.pi) + 1))
    return SpatialRegression(model, float(optimum.x), columns, coefficients, log_likelihood)


def _build_design_matrix(model: str, features: Floats, weights: sparse.csr_array) -> Floats:
    lagged_features = [weights @ features] if model in _LAGGED_FEATURE_MODELS else []
    return np.column_stack([np.ones(len(features)), features, *lagged_features])


def _find_independent_columns(design: Floats) -> Ints:
    norms = np.linalg.norm(design, axis=0)
    upper_triangle, pivots = linalg.qr(design / np.where(norms > 0, norms, 1), mode="r", pivoting=True)
    return np.sort(pivots[: np.count_nonzero(np.abs(upper_triangle.diagonal()) > 1e-6)])
