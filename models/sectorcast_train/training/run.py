"""A training run: its workers, its device, and the checkpoints from which it resumes after an interruption."""

import itertools
import os
import pickle
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from sectorcast.inference.bundle import NetworkRecord
from sectorcast.utils.errors import InputError, SectorcastError
from sectorcast_train.data.archive import Block
from sectorcast_train.progress import console
from sectorcast_train.training.loop import run_training_loop
from sectorcast_train.workers import IN_PROCESS, Workers


@dataclass(frozen=True)
class Provenance:
    """How a model is produced, apart from its data and its configuration."""

    base_directory: Path
    from_scratch: bool = True
    seed: int = 0
    command: str = ""

    @property
    def warm_start_directory(self) -> Path | None:
        """The bundle that provides the initial weights, or None when training from scratch."""
        return None if self.from_scratch else self.base_directory

    def build_record(self, trained_on: str, features: tuple[str, ...]) -> NetworkRecord:
        suffix = "" if self.from_scratch else f", starting from {self.base_directory.resolve().name}"
        return NetworkRecord(trained_on=trained_on + suffix, command=self.command, features=features)


class OptimizerConfig(Protocol):
    @property
    def learning_rate(self) -> float: ...
    @property
    def weight_decay(self) -> float: ...


class TrainingRun:
    """Runs steps and saves their results in `checkpoint_directory`, if one is provided.

    A checkpoint is identified by its step's position in the run, so the order of steps must be deterministic.
    """

    def __init__(
        self,
        workers: Workers = IN_PROCESS,
        device: str = "cpu",
        checkpoint_directory: Path | None = None,
        quiet: bool = False,
    ) -> None:
        # The networks are too small to benefit from threads, and the thread count would affect rounding.
        torch.set_num_threads(1)
        self.workers = workers
        self.device = choose_device(device)
        self._checkpoint_directory = checkpoint_directory
        self._quiet = quiet
        self._step_indices = itertools.count()

    def run_checkpointed_step[Result](self, compute: Callable[[], Result]) -> Result:
        """Return the saved result of this step, or else call `compute` and save its result.

        `compute` is skipped on resume, so it must not run other steps of this run or advance a shared generator.
        """
        file = self._allocate_checkpoint_file()
        if file and file.exists():
            return _load_result(file)
        result = compute()
        _save_result(result, file)
        return result

    def map_blocks[Result](
        self, description: str, function: Callable[..., Result], tasks: Sequence[tuple[Block, *tuple[Any, ...]]]
    ) -> list[Result]:
        """Call `function(source, times_s, *arguments)` on the workers for each task `(block, *arguments)`.

        Each task is one checkpointed step. A block is loaded only when its task is submitted.
        """
        files = [self._allocate_checkpoint_file() for _ in tasks]
        saved_files = {index: file for index, file in enumerate(files) if file and file.exists()}
        pending_indices = [index for index in range(len(tasks)) if index not in saved_files]
        pending_tasks = (tasks[index] for index in pending_indices)
        calls = ((block.load_source(), block.times_s, *arguments) for block, *arguments in pending_tasks)
        new_results = self.workers.map(function, calls, description if pending_indices else None, len(pending_indices))
        results = {}
        for index, result in zip(pending_indices, new_results, strict=True):
            _save_result(result, files[index])
            results[index] = result
        results |= {index: _load_result(file) for index, file in saved_files.items()}
        return [results[index] for index in range(len(tasks))]

    def fit_module(
        self,
        module: torch.nn.Module,
        compute_batch_loss: Callable[[], torch.Tensor],
        step_count: int,
        description: str,
        config: OptimizerConfig,
    ) -> None:
        """Train `module` on this run's device, then move it back to the CPU."""
        run_training_loop(
            module.to(self.device),
            compute_batch_loss,
            step_count,
            None if self._quiet else description,
            config.learning_rate,
            config.weight_decay,
            self._allocate_checkpoint_file(),
        )
        module.cpu()

    def _allocate_checkpoint_file(self) -> Path | None:
        if self._checkpoint_directory is None:
            return None
        return self._checkpoint_directory / f"step-{next(self._step_indices)}"


def choose_device(requested: str) -> torch.device:
    """Resolve `requested`, which is "auto", "cpu" or "cuda"."""
    if requested == "cuda" and not torch.cuda.is_available():
        raise SectorcastError("--device is cuda, but PyTorch finds no GPU: it needs an NVIDIA driver and a CUDA build")
    if requested == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    # By default GPU reductions run in a nondeterministic order, so the same seed would not reproduce a model.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    return torch.device("cuda")


@contextmanager
def open_checkpoint_directory(root: Path, fingerprint: str) -> Iterator[Path]:
    """Yield `root / fingerprint`, accessible only to this user, after deleting checkpoints of other fingerprints.

    `root` is removed on success and on invalid input. After any other exception it is kept, so the run can resume.
    """
    directory = root / fingerprint
    if directory.exists():
        console.print(f"Resuming from the checkpoints in {root}")
    else:
        shutil.rmtree(root, ignore_errors=True)
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        directory.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{root.parent} cannot be written: {error.strerror}", "--out") from None
    try:
        yield directory
    except InputError:
        shutil.rmtree(root)
        with suppress(OSError):
            root.parent.rmdir()
        raise
    shutil.rmtree(root)


def _save_result(result: object, file: Path | None) -> None:
    if file is None:
        return
    temporary_file = file.with_suffix(".part")
    with temporary_file.open("wb") as stream:
        pickle.dump(result, stream, pickle.HIGHEST_PROTOCOL)
    temporary_file.replace(file)


def _load_result(file: Path) -> Any:
    with file.open("rb") as stream:
        return pickle.load(stream)
