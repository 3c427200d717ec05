"""Replaying an archive: in this process, in several, or on a Dask cluster. Results come as they are ready."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from cell.core.errors import CellError, InputError
from cell.jobs.comparing import Tolerance
from cell.jobs.replay import Changes, Replayed, outcome

MOST_JOBS = 256
PATIENCE = 30.0  # seconds to wait for a scheduler, and for a worker

Task = Callable[[Path], Replayed]


def recordings_in(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for all the recordings under it."""
    found = []
    for path in paths:
        if not (files := sorted(path.rglob("*.mcap")) if path.is_dir() else [path]):
            raise InputError(f"There are no recordings (.mcap) in {path}.")
        found += files
    return list(dict.fromkeys(found))


def replay_many(
    paths: Sequence[Path],
    changes: Changes,
    tolerance: Tolerance,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    real_time: bool = False,
) -> Iterator[Replayed]:
    """One result a recording, whatever befalls the others. A cluster's workers must see the files at the same paths."""
    if not 1 <= jobs <= MOST_JOBS:
        raise InputError(f"Cannot replay {jobs} recordings at a time. Give 1 to {MOST_JOBS}.")
    files = {name: path.absolute() for name in ("camera", "calibration") if (path := getattr(changes, name))}
    changes = replace(changes, models=tuple(path.absolute() for path in changes.models), **files)
    task = partial(outcome, changes=changes, tolerance=tolerance, real_time=real_time)
    if scheduler:
        yield from on_cluster(task, paths, scheduler)
    elif min(jobs, len(paths)) > 1:
        yield from in_processes(task, paths, jobs)
    else:
        yield from map(task, paths)


def in_processes(task: Task, paths: Sequence[Path], jobs: int) -> Iterator[Replayed]:
    """Each worker has a pool to itself, because one death breaks a whole pool."""
    new_pool = partial(ProcessPoolExecutor, 1, get_context("spawn"))
    waiting, idle = list(reversed(paths)), [new_pool() for _ in paths[:jobs]]
    busy: dict[Future[Replayed], tuple[Path, ProcessPoolExecutor]] = {}
    died_on: set[Path] = set()
    try:
        while waiting or busy:
            while waiting and idle:
                path, pool = waiting.pop(), idle.pop()
                busy[_submit(pool, task, path)] = path, pool
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                path, pool = busy.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool)
                idle.append(new_pool() if died else pool)
                if not died:
                    yield future.result()
                elif path in died_on:
                    yield Replayed(
                        path, 1, error=f"Two workers died replaying {path}. They may have run out of memory."
                    )
                else:
                    died_on.add(path)
                    waiting.append(path)
    finally:
        for pool in idle + [pool for _, pool in busy.values()]:
            pool.shutdown(wait=not busy, cancel_futures=True)


def on_cluster(task: Task, paths: Sequence[Path], scheduler: str) -> Iterator[Replayed]:
    """Dask blames a worker's death on all that the worker held, so what it gives up on runs again, alone."""
    try:
        from distributed import Client, KilledWorker, wait
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it with `pip install distributed`.") from error
    try:
        client = Client(scheduler, timeout=PATIENCE)
    except (OSError, ValueError) as error:
        raise CellError(f"No Dask scheduler answers at {scheduler}. Check the address. ({error})") from error
    with client:
        batches = [list(paths)]
        busy: dict[Any, Path] = {}
        while batches or busy:
            if not busy:
                batch = batches.pop()
                busy = {client.submit(task, path.absolute(), pure=False): path for path in batch}
            try:
                done = wait(list(busy), timeout=PATIENCE, return_when="FIRST_COMPLETED").done
            except TimeoutError as error:
                if client.nthreads():
                    continue
                raise CellError(f"{scheduler} has no workers. Start some with `dask worker {scheduler}`.") from error
            for future in done:
                path = busy.pop(future)
                try:
                    yield replace(future.result(), path=path)
                except Exception as error:  # such as workers that die, or that lack robot-cell
                    if isinstance(error, KilledWorker) and len(batch) > 1:
                        batches.append([path])
                    else:
                        yield Replayed(path, 1, error=f"The cluster failed on {path}: {type(error).__name__}: {error}")


def _submit(pool: ProcessPoolExecutor, task: Task, path: Path) -> Future[Replayed]:
    try:
        return pool.submit(task, path)
    except BrokenProcessPool as error:  # it died while idle
        (failed := Future[Replayed]()).set_exception(error)
        return failed
