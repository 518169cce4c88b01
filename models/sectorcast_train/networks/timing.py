"""The timing network, which predicts distributions of take-off time and flight time for each flight."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sectorcast.engine.demand.probabilistic import TAKEOFF_EDGES_MIN
from sectorcast.forecast.timing.features import get_timing_feature_names
from sectorcast_train.config import TimingSizes
from sectorcast_train.networks.layers import Standardise

TAKEOFF_BIN_COUNT = len(TAKEOFF_EDGES_MIN) - 1
FLIGHT_TIME_FACTOR_UNIT = 0.1


class TimingNetwork(nn.Module):
    edges_min: Tensor
    # A triangular matrix that converts class probabilities to cumulative ones.
    running_sum: Tensor

    def __init__(self, sizes: TimingSizes) -> None:
        super().__init__()
        self.sizes = sizes
        feature_count = len(get_timing_feature_names())
        self.register_buffer("edges_min", torch.tensor(TAKEOFF_EDGES_MIN, dtype=torch.float32))
        self.register_buffer("running_sum", torch.ones(TAKEOFF_BIN_COUNT + 1, TAKEOFF_BIN_COUNT + 1).triu(1))
        self.standardise = Standardise(feature_count)
        self.body = nn.Sequential(
            nn.Linear(feature_count, sizes.width),
            nn.ReLU(),
            nn.Linear(sizes.width, 64),
            nn.ReLU(),
            nn.Linear(64, 64),
            nn.ReLU(),
        )
        self.takeoff = nn.Linear(64, TAKEOFF_BIN_COUNT + 1)
        # The head for the flight time factor.
        self.stretch = nn.Linear(64, 2)

    def forward(self, features: Tensor, earliest_min: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the take-off CDF at each bin edge, and the centre and scale of the logistic flight time factor.

        `features` has shape (flights, features). `earliest_min` is each flight's earliest possible take-off, relative
        to its expected take-off.
        """
        logits, centre, scale = self._compute_heads(features, earliest_min)
        return logits.softmax(1) @ self.running_sum, centre.clamp(0.4, 3.0), scale.clamp(max=0.3)

    def compute_losses(
        self, features: Tensor, earliest_min: Tensor, takeoff_bin: Tensor, flight_time_factor: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return per-flight negative log likelihoods of take-off and flight time, zero where a label is -1 or NaN."""
        logits, centre, scale = self._compute_heads(features, earliest_min)
        residual = (flight_time_factor.nan_to_num(1) - centre) / scale
        logistic_loss = residual + 2 * functional.softplus(-residual) + (scale / FLIGHT_TIME_FACTOR_UNIT).log()
        flight_time_loss = logistic_loss * ~flight_time_factor.isnan()
        return functional.cross_entropy(logits, takeoff_bin, ignore_index=-1, reduction="none"), flight_time_loss

    def _compute_heads(self, features: Tensor, earliest_min: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden = self.body(self.standardise(features))
        # Scale each bin by the share of it that lies after `earliest_min`. The last class, no take-off, is unscaled.
        remaining_share = ((self.edges_min[1:] - earliest_min[:, None]) / self.edges_min.diff()).clamp(1e-20, 1.0)
        logits = self.takeoff(hidden) + functional.pad(remaining_share.log(), (0, 1))
        raw_centre, raw_scale = self.stretch(hidden).unbind(1)
        centre = 1 + FLIGHT_TIME_FACTOR_UNIT * raw_centre
        scale = FLIGHT_TIME_FACTOR_UNIT * (functional.softplus(raw_scale) / 2 + 0.01)
        return logits, centre, scale
