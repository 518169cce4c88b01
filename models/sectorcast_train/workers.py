"""Parallel execution on Dask workers. A result depends only on its task, never on the number of workers."""

import logging
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sectorcast.utils.errors import InputError, SectorcastError
from sectorcast.utils.memory_cache import get_cache_limit_bytes, set_cache_limit
from sectorcast_train.progress import console, track_progress

if TYPE_CHECKING:
    from distributed import Client, Future


MAX_DEFAULT_WORKERS = 8
# Each task carries its own data, so only a few are queued at a time.
TASKS_PER_WORKER = 2
CONNECT_TIMEOUT_S = 10
_DASK_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "10GB",
    "distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": 1,
    # Dask's default value makes glibc map and clear fresh pages for every large array.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Dask's HTTP servers cannot be disabled. Without routes they expose nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


class Workers:
    """Runs tasks in the current process."""

    def map[Result](
        self, function: Callable[..., Result], tasks: Iterable[Sequence[Any]], description: str | None, total: int
    ) -> Iterator[Result]:
        """Yield `function(*task)` for each task, in order. `tasks` is consumed lazily, as workers become idle."""
        results = self._run_tasks(function, tasks)
        return track_progress(results, description, total) if description else results

    def broadcast(self, value: Any) -> Any:
        """Return a handle to pass in tasks instead of `value`, so that `value` is sent to each worker only once."""
        return value

    def _run_tasks[Result](self, function: Callable[..., Result], tasks: Iterable[Sequence[Any]]) -> Iterator[Result]:
        return (function(*task) for task in tasks)


IN_PROCESS = Workers()


class _DaskWorkers(Workers):
    """The cluster starts lazily with the first task, so that invalid input is rejected without waiting for it."""

    def __init__(self, count: int, scheduler: str | None, cleanup: ExitStack) -> None:
        self._count = count
        self._scheduler = scheduler
        self._cleanup = cleanup

    @cached_property
    def _client(self) -> Client:
        import dask
        from distributed import Client, LocalCluster

        self._cleanup.enter_context(dask.config.set(_DASK_SETTINGS))
        if self._scheduler is None:
            # Any client of a scheduler can execute code, so even a local scheduler requires TLS certificates.
            cluster = LocalCluster(
                n_workers=self._count,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            return self._cleanup.enter_context(Client(self._cleanup.enter_context(cluster), set_as_default=False))
        try:
            client = self._cleanup.enter_context(
                Client(self._scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler responds at {self._scheduler}: {error}", "--scheduler") from None
        if not client.nthreads():
            console.print(f"Waiting for a worker to join {self._scheduler}")
        return client

    def broadcast(self, value: Any) -> Any:
        from distributed.protocol.pickle import dumps

        # Submit a task instead of scattering, so that the scheduler can recompute the value after a worker dies.
        return self._client.submit(_OpaqueCall(_BroadcastValue, (dumps(value),)), pure=False)

    def _run_tasks[Result](self, function: Callable[..., Result], tasks: Iterable[Sequence[Any]]) -> Iterator[Result]:
        from distributed import Future

        pending: deque[Future] = deque()
        for task in tasks:
            broadcasts = {index: value for index, value in enumerate(task) if isinstance(value, Future)}
            call = _OpaqueCall(function, [None if index in broadcasts else value for index, value in enumerate(task)])
            pending.append(self._client.submit(call, broadcasts, pure=False))
            if len(pending) > TASKS_PER_WORKER * len(self._client.nthreads()):
                yield _get_result(pending.popleft())
        while pending:
            yield _get_result(pending.popleft())


class _OpaqueCall:
    """An opaque wrapper that prevents Dask from traversing the arguments in search of nested tasks.

    It also applies the cache limit of the submitting process to the worker.
    """

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function = function
        self._arguments = arguments
        self._cache_limit_bytes = get_cache_limit_bytes()

    def __call__(self, broadcasts: dict[int, _BroadcastValue] | None = None) -> Any:
        set_cache_limit(self._cache_limit_bytes)
        values = {index: broadcast.value for index, broadcast in (broadcasts or {}).items()}
        return self._function(*(values.get(index, value) for index, value in enumerate(self._arguments)))


class _BroadcastValue:
    """Is always transferred as its original pickle, because a used value may hold caches that cannot be pickled."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self._pickled)

    def __reduce__(self) -> tuple[Any, ...]:
        return _BroadcastValue, (self._pickled,)


def _get_result(future: Future) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise SectorcastError("several workers died on the same task, probably for lack of memory") from None


@contextmanager
def open_workers(count: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Connect to `scheduler`, or start `count` local processes (default: one per core; 1 runs in this process)."""
    if count and scheduler:
        raise InputError(f"use --workers ({count}) or --scheduler ({scheduler}), not both")
    count = count or min(os.cpu_count() or 1, MAX_DEFAULT_WORKERS)
    with ExitStack() as cleanup:
        yield IN_PROCESS if count == 1 and not scheduler else _DaskWorkers(count, scheduler, cleanup)
