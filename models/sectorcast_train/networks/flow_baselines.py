"""Baseline networks for the flow backtest. Each is valid only for the airspace that it was trained on."""

import torch
from torch import Tensor, nn

from sectorcast.engine.weather.outlook import ECHO_VECTOR_LENGTH
from sectorcast.forecast.flow.features import PAST_BINS
from sectorcast.utils.units import BINS_PER_DAY
from sectorcast_train.networks.spatiotemporal import BLOCK_CONSUMED_BINS, Graph, SpatioTemporalBlock, TemporalGate

PAPER_CHANNELS = 64


class PaperNetwork(nn.Module):
    """ST-KDN's student as published, with history and radar only. The paper gives no widths; these are STGCN's."""

    def __init__(self, bin_count: int) -> None:
        super().__init__()
        self.regular = SpatioTemporalBlock(1, 32, PAPER_CHANNELS)
        self.weather = SpatioTemporalBlock(ECHO_VECTOR_LENGTH, 32, PAPER_CHANNELS)
        self.weather_bins = nn.Conv1d(PAST_BINS + bin_count - BLOCK_CONSUMED_BINS, PAST_BINS - BLOCK_CONSUMED_BINS, 1)
        self.fusion = SpatioTemporalBlock(2 * PAPER_CHANNELS, 32, PAPER_CHANNELS)
        self.predict = nn.Sequential(
            TemporalGate(PAPER_CHANNELS, PAPER_CHANNELS, kernel_size=PAST_BINS - 2 * BLOCK_CONSUMED_BINS),
            nn.Linear(PAPER_CHANNELS, bin_count),
        )

    def forward(self, history: Tensor, echoes: Tensor | None, graph: Graph) -> tuple[Tensor, Tensor]:
        """Return standardised future entries, shape (sectors, bins), and the regular branch's features.

        `history` has shape (sectors, PAST_BINS) and `echoes` (sectors, PAST_BINS + bins, ECHO_VECTOR_LENGTH).
        """
        regular = self.regular(history[..., None], graph)
        weather = torch.zeros_like(regular) if echoes is None else self.weather_bins(self.weather(echoes, graph))
        return self.predict(self.fusion(torch.cat([regular, weather], 2), graph))[:, 0], regular


class Stid(nn.Module):
    """From "Spatial-Temporal Identity: A Simple yet Effective Baseline for Multivariate Time Series Forecasting"."""

    def __init__(self, sector_count: int, bin_count: int, width: int = 32) -> None:
        super().__init__()
        self.series = nn.Linear(PAST_BINS, width)
        self.identities = nn.ModuleList(nn.Embedding(size, width) for size in (sector_count, BINS_PER_DAY, 7))
        for identity in self.identities.parameters():
            nn.init.xavier_uniform_(identity)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(4 * width, 4 * width), nn.ReLU(), nn.Dropout(0.15), nn.Linear(4 * width, 4 * width))
            for _ in range(3)
        )
        self.predict = nn.Linear(4 * width, bin_count)

    def forward(self, history: Tensor, sector_index: Tensor, bin_index: Tensor) -> Tensor:
        """`history` has shape (rows, PAST_BINS). The indices have one element per row; bins count from 1970."""
        keys = sector_index, bin_index % BINS_PER_DAY, bin_index // BINS_PER_DAY % 7
        embeddings = (embedding(key) for embedding, key in zip(self.identities, keys, strict=True))
        hidden = torch.cat([self.series(history), *embeddings], 1)
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        return self.predict(hidden)
