"""The `analogs` network: a conditional logit over each flight's candidate trajectories, with their timing."""

from torch import Tensor, nn
from torch.nn import functional

from sectorcast.engine.demand.weighted_profile import WEIGHT_LEADS_S
from sectorcast.forecast.trajectories.features import FEATURE_NAMES
from sectorcast_train.config import AnalogSizes


class AnalogNetwork(nn.Module):
    """Its features are differences between a flight and a candidate, so it cannot memorise a location."""

    def __init__(self, sizes: AnalogSizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.body = nn.Sequential(
            nn.Linear(len(FEATURE_NAMES), sizes.width), nn.ReLU(), nn.Linear(sizes.width, sizes.width // 2), nn.ReLU()
        )
        self.utility = nn.Linear(sizes.width // 2, len(WEIGHT_LEADS_S))
        self.timing = nn.Linear(sizes.width // 2, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return per candidate: its logits by lead time, the factor on its times, and its relative timing spread."""
        hidden = self.body(features)
        log_factor, spread = self.timing(hidden).unbind(1)
        return 3 * self.utility(hidden), (0.1 * log_factor).clamp(-0.7, 0.7).exp(), 0.015 * functional.softplus(spread)
