"""Layers shared by several networks."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Compresses long tails and normalizes each feature, so that the service can pass raw values such as minutes."""

    # Per feature, the magnitude at which compression changes from linear to square root.
    knee: Tensor
    centre: Tensor
    # Zero for a feature that has not been fitted.
    gain: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("knee", torch.ones(feature_count))
        self.register_buffer("centre", torch.zeros(feature_count))
        self.register_buffer("gain", torch.zeros(feature_count))

    def fit(self, sample: Tensor) -> None:
        """Fit to `sample` of shape (..., features). Fitted features are unchanged, as later layers depend on them."""
        sample = sample.float().flatten(0, -2)
        is_fitted = self.gain != 0
        mean_nonzero_magnitude = sample.abs().sum(0) / (sample != 0).sum(0).clamp(min=1)
        self.knee = self.knee.where(is_fitted, mean_nonzero_magnitude / 2 + 1e-3)
        compressed = self._compress(sample)
        scale = torch.maximum(compressed.std(0), compressed.abs().amax(0) / 8)
        self.centre = self.centre.where(is_fitted, compressed.mean(0))
        # A feature that is constant in training gets zero gain, because the network cannot learn its effect.
        self.gain = self.gain.where(is_fitted, torch.where(compressed.std(0) > 1e-5, 1 / scale, 0))

    def _compress(self, values: Tensor) -> Tensor:
        return values / torch.sqrt(values.abs() + self.knee)

    def forward(self, values: Tensor) -> Tensor:
        return (self._compress(values) - self.centre) * self.gain
