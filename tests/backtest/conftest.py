import json

import pytest

from sectorcast_train.data.simulated import build_simulated_archive
from support.commands import run_command


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """Six simulated days on which no bundled model was trained, with storms, regulations and 30 sectors in layers."""
    return build_simulated_archive(13, 6, tmp_path_factory.mktemp("world"))


@pytest.fixture
def run_backtest(tmp_path, monkeypatch):
    """Runs `sectorcast backtest` in an empty directory, and returns its JSON report."""
    monkeypatch.chdir(tmp_path)
    return lambda arguments: json.loads(run_command(f"backtest {arguments} --workers 1 --json"))
