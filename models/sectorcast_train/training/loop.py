"""The training loop that all networks share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from sectorcast.utils.errors import InputError
from sectorcast_train.progress import track_progress

CHECKPOINT_INTERVAL_S = 20


class DivergedError(InputError):
    pass


def run_training_loop(
    module: torch.nn.Module,
    compute_batch_loss: Callable[[], torch.Tensor],
    step_count: int,
    description: str | None,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.02,
    checkpoint_file: Path | None = None,
) -> None:
    """Train `module` with AdamW, a short warm-up and linear decay to zero. A `description` shows a progress bar.

    `compute_batch_loss` must draw its batch with PyTorch's CPU generator. That generator's state is saved in
    `checkpoint_file`, so a resumed loop gives exactly the same weights as an uninterrupted one.
    """
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, learning_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.03 * step_count + 1), 1 - step / step_count)
    )
    components: dict[str, Any] = {"module": module, "optimizer": optimizer, "scheduler": scheduler}
    if checkpoint_file and checkpoint_file.exists():
        _restore_checkpoint(components, checkpoint_file)
    module.train()
    last_save_s = time.monotonic()
    steps = range(scheduler.last_epoch, step_count)
    for step in track_progress(steps, description) if description and steps else steps:
        optimizer.zero_grad()
        compute_batch_loss().backward()
        if not torch.nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            raise DivergedError(f"training diverged at step {step + 1}; lower learning_rate (now {learning_rate:g})")
        optimizer.step()
        scheduler.step()
        if checkpoint_file and (step == step_count - 1 or time.monotonic() - last_save_s > CHECKPOINT_INTERVAL_S):
            _save_checkpoint(components, checkpoint_file)
            last_save_s = time.monotonic()
    module.eval()


def _restore_checkpoint(components: dict[str, Any], file: Path) -> None:
    state = torch.load(file, "cpu", weights_only=True)
    torch.set_rng_state(state["rng"])
    for name, component in components.items():
        component.load_state_dict(state[name])


def _save_checkpoint(components: dict[str, Any], file: Path) -> None:
    state = {name: component.state_dict() for name, component in components.items()}
    temporary_file = file.with_suffix(".part")
    torch.save(state | {"rng": torch.get_rng_state()}, temporary_file)
    temporary_file.replace(file)
