"""Delay networks: a CNN or TCN, an LSTM and optional attention over recent delay history, joined with flight features.

The output is a mixture of survival curves. A regulation's rate enters only through `MONOTONIC_FEATURES`, in which each
curve is non-decreasing. Curve centres are linear in the queue delay and the issued delay, so the network extrapolates
to delays of any size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sectorcast.forecast.delay.distribution import FROM_MIN, MIDDLE_MIN, TO_MIN
from sectorcast.forecast.delay.features import get_tabular_feature_names
from sectorcast.forecast.delay.history_features import SEQUENCE_FEATURES
from sectorcast.forecast.delay.regulation_features import MONOTONIC_FEATURES
from sectorcast_train.config import DelaySizes
from sectorcast_train.networks.layers import Standardise

CURVE_COUNT = 3


class Convolutional(nn.Module):
    def __init__(self, feature_count: int, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(feature_count, channels, 3, padding=1), nn.ReLU(), nn.MaxPool1d(2))

    def forward(self, sequence: Tensor) -> Tensor:
        return self.layers(sequence)


class TemporalConvolutional(nn.Module):
    """Causal, dilated convolutions with residual connections."""

    def __init__(self, feature_count: int, channels: int) -> None:
        super().__init__()
        self.widen = nn.Conv1d(feature_count, channels, 1)
        self.dilated = nn.ModuleDict(
            {str(dilation): nn.Conv1d(channels, channels, 2, dilation=dilation) for dilation in (1, 2)}
        )

    def forward(self, sequence: Tensor) -> Tensor:
        signal = self.widen(sequence)
        for dilation, convolution in self.dilated.items():
            signal = signal + convolution(functional.pad(signal, (int(dilation), 0))).relu()
        return signal[:, :, 1::2]


class DelayNetwork(nn.Module):
    # A mask that is zero for `MONOTONIC_FEATURES`, which bypass the unconstrained layers.
    rate_blind: Tensor
    # The column indices of `MONOTONIC_FEATURES`.
    pressures: Tensor
    log_middle: Tensor
    to_min: Tensor
    width_min: Tensor

    def __init__(self, sizes: DelaySizes) -> None:
        super().__init__()
        self.sizes = sizes
        names = get_tabular_feature_names()
        channels = sizes.channels
        hidden = sizes.hidden
        architecture = str(sizes.architecture)
        self.queue_index = names.index("queue_delay")
        self.issued_index = names.index("issued_delay")
        self.register_buffer("rate_blind", torch.tensor([name not in MONOTONIC_FEATURES for name in names]).float())
        self.register_buffer("pressures", torch.tensor([names.index(name) for name in MONOTONIC_FEATURES]))
        self.register_buffer("log_middle", torch.tensor(MIDDLE_MIN).float().log1p())
        self.register_buffer("to_min", torch.tensor(TO_MIN).float())
        self.register_buffer("width_min", torch.tensor(TO_MIN - FROM_MIN).float().clamp(min=1e-3))
        self.standardise = Standardise(len(names))
        self.standardise_sequence = Standardise(len(SEQUENCE_FEATURES))

        extractor_type = Convolutional if architecture.startswith("CNN") else TemporalConvolutional
        self.extract = extractor_type(len(SEQUENCE_FEATURES), channels)
        self.lstm = nn.ModuleList(nn.LSTMCell(channels, channels) for _ in range(sizes.lstm_layers))
        self.query = nn.Linear(hidden, channels) if architecture.endswith("ATT") else None
        # Encodes the flight's tabular features.
        self.own = nn.Sequential(nn.Linear(len(names), hidden), nn.SiLU())
        self.joined = nn.Sequential(nn.Linear(hidden + channels, hidden), nn.SiLU())
        self.curves = nn.Linear(hidden, CURVE_COUNT * (6 + len(MONOTONIC_FEATURES)))
        self.mixture = nn.Linear(hidden, CURVE_COUNT + 1)
        # Per-curve bias of the queue weight, initialized from ignoring the queue delay to following it.
        self.start = nn.Parameter(torch.linspace(-2, 1, CURVE_COUNT))
        self.improves = nn.Sequential(nn.Linear(hidden + 1, 16), nn.SiLU(), nn.Linear(16, 1))

    def forward(self, features: Tensor, sequence: Tensor) -> tuple[Tensor, Tensor]:
        """Return survival curves of shape (flights, intervals) and the probability that an issued slot improves.

        `features` has shape (flights, features) and `sequence` (flights, steps, features).
        """
        flight_encoding = self.own(self.standardise(features) * self.rate_blind)
        history_encoding = self._encode_history(sequence, flight_encoding)
        hidden = flight_encoding + self.joined(torch.cat([flight_encoding, history_encoding], 1))
        queue_min = features[:, self.queue_index]
        issued_min = features[:, self.issued_index]
        monotonic = torch.log(1 + features.index_select(1, self.pressures))[:, None]

        parameters = self.curves(hidden).unflatten(1, (CURVE_COUNT, -1))
        delay_logit, offset, queue_logit, issued_logit, maximum_logit, sharpness = parameters[:, :, :6].unbind(2)
        p_delayed = torch.sigmoid(delay_logit + (functional.softplus(parameters[:, :, 6:]) * monotonic).sum(2))
        centre_min = (
            10 * functional.softplus(offset)
            + 1.2 * torch.sigmoid(queue_logit + self.start) * queue_min[:, None]
            + 1.2 * torch.sigmoid(issued_logit - 1) * issued_min[:, None]
            + torch.sigmoid(maximum_logit - 2) * torch.maximum(queue_min, issued_min)[:, None]
        )
        log_ratio = torch.log(1 + centre_min)[:, :, None] - self.log_middle
        learned_curves = p_delayed[:, :, None] * torch.sigmoid(
            log_ratio * (1.5 + 3 * functional.softplus(sharpness))[:, :, None]
        )
        # A step function for the case that the issued delay is final.
        issued_curve = ((issued_min[:, None] - self.to_min) / self.width_min + 1).clamp(0.0, 1.0)
        curves = torch.cat([issued_curve[:, None], learned_curves], 1)
        survival = (self.mixture(hidden).softmax(1)[:, :, None] * curves).sum(1)
        queue_log_ratio = torch.log((1 + queue_min) / (1 + issued_min))[:, None]
        p_improves = torch.sigmoid(self.improves(torch.cat([hidden, queue_log_ratio], 1)))[:, 0]
        return survival, p_improves

    def _encode_history(self, sequence: Tensor, flight_encoding: Tensor) -> Tensor:
        steps = list(self.extract(self.standardise_sequence(sequence).transpose(1, 2)).unbind(2))
        for layer in self.lstm:
            output = cell_state = torch.zeros_like(steps[0])
            for index, step in enumerate(steps):
                output, cell_state = layer(step, (output, cell_state))
                steps[index] = output
        if self.query is None:
            return steps[-1]
        values = torch.stack(steps, 1)
        attention = (values * self.query(flight_encoding)[:, None]).sum(2).softmax(1)
        return (attention[:, :, None] * values).sum(1)
