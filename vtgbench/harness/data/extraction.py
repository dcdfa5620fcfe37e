"""Fills the feature cache from video files. Any number of processes may do so at once, and they share the work."""

import gc
import logging
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from operator import length_hint
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from vtgbench.api import Clips, UserError, Video
from vtgbench.api.backbone import ClipBackbone
from vtgbench.errors import Problems
from vtgbench.harness.data.feature_cache import agree
from vtgbench.harness.data.features import Extracted, Reader, checked
from vtgbench.harness.data.pipeline import Outcome, Pipeline
from vtgbench.harness.runtime import Runtime

log = logging.getLogger(__name__)

MAX_WORKERS = 32

Runner = Callable[[Iterable[Video], Callable[[Video], bool]], Generator[Outcome, None, None]]


def extract(
    source: Reader,
    videos: Iterable[Video],
    runtime: Runtime,
    *,
    workers: int | None = None,
    batch_size: int | None = None,
    stored: Callable[[Video, Clips], None] = lambda video, clips: None,
) -> Problems:
    """Cache the features of the videos that have none yet. The bad files are named, and the others kept.

    `videos` may be gone through several times. `stored` hears of each video that this call has extracted.
    """
    problems = Problems()
    if not isinstance(source, Extracted):
        return problems
    judge_cache(source, videos, runtime)
    run = _runner(source, runtime, workers, batch_size)
    total = length_hint(videos) or None
    with tqdm(desc=f"Extracting {source.label}", total=total, unit="video", leave=False, disable=None, delay=1) as bar:
        while True:
            claims = Claims(source, bar.update)
            with closing(claims), closing(run(videos, claims.take)) as outcomes:
                for video, outcome in outcomes:
                    with problems.caught():
                        if isinstance(outcome, UserError):
                            raise outcome
                        stored(video, source.store(video, outcome))
                    claims.release(video)
                    bar.update()
            if not (videos := claims.wait()):
                break
    del run, outcomes
    if problems or runtime.on_gpu:  # an error's traceback keeps the network alive
        gc.collect()
        torch.cuda.empty_cache()
    return problems


def judge_cache(source: Extracted, videos: Iterable[Video], runtime: Runtime) -> None:
    """For each folder that other code filled, extract one of its videos again and keep the folder if they agree."""
    cache, device = source.cache, runtime.device.type
    for folder in cache.doubtful(device):
        for video in videos:
            with suppress(UserError):  # extraction itself names a bad file
                if old := cache.read(source.key(video), folder):
                    same = agree(old, extract_uncached(source, video, runtime), tolerance(source, runtime.on_gpu))
                    cache.judge(folder, device, agrees=same)
                    if not same:
                        log.info("The code of %s now gives other features, so they are extracted anew.", source.label)
                    break


def extract_uncached(source: Extracted, video: Video, runtime: Runtime) -> Clips:
    """Extract one video, and leave the cache alone."""
    [(_, outcome)] = _runner(source, runtime, 1, None)([video], lambda _: True)
    if isinstance(outcome, UserError):
        raise outcome
    return checked(outcome, f"The features of video {video.id}")


def tolerance(source: Extracted, on_gpu: bool) -> float:
    """Return the share of their norm by which two extractions may differ, as bf16 and fp32 do."""
    backbone = source.backbone
    in_half = isinstance(backbone, ClipBackbone) and (on_gpu or backbone.precision == "bf16")
    return 3e-2 if in_half else 1e-3


def _runner(source: Extracted, runtime: Runtime, workers: int | None, batch_size: int | None) -> Runner:
    backbone = source.backbone
    if isinstance(backbone, ClipBackbone):
        runtime.activate()
        usual_workers, usual_batch = usual_sizes(backbone, runtime)
        return Pipeline(backbone, runtime.device, workers or usual_workers, batch_size or usual_batch).run

    def one_by_one(videos: Iterable[Video], wanted: Callable[[Video], bool]) -> Generator[Outcome, None, None]:
        for video in videos:
            try:
                if wanted(video):
                    yield video, source.compute(video)
            except UserError as error:
                yield video, error

    return one_by_one


def usual_sizes(backbone: ClipBackbone, runtime: Runtime) -> tuple[int, int]:
    """Return the numbers of decoding threads and of clips in a batch. A CPU needs its cores for the network."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    share = cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if runtime.on_gpu:
        return min(max(2, share - 1), MAX_WORKERS), backbone.gpu_batch
    return min(max(1, share // 4), MAX_WORKERS), 1


class Claims:
    """The videos that this process is extracting. A claim only saves work: a file is stored whole or not at all."""

    def __init__(self, source: Extracted, skipped: Callable[[], object]) -> None:
        self.source, self.skipped = source, skipped
        self._held: dict[Video, FileLock] = {}
        self._busy: list[Video] = []

    def _lock(self, video: Video) -> FileLock:
        path = self.source.cache.place(self.source.key(video)).with_suffix(".lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path, thread_local=False)

    def take(self, video: Video) -> bool:
        """Claim a video unless it is cached or claimed, and return whether that worked. Claims die with a process."""
        if not self.source.holds(video):
            lock = self._lock(video)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                self._busy.append(video)
                return False
            self._held[video] = lock
            if not self.source.holds(video):
                return True
            self.release(video)
        self.skipped()
        return False

    def release(self, video: Video) -> None:
        """Give up the claim to a video."""
        if lock := self._held.pop(video, None):
            _discard(lock)

    def close(self) -> None:
        """Give up all claims."""
        for video in list(self._held):
            self.release(video)

    def wait(self) -> list[Video]:
        """Wait for the videos that other processes had claimed, and return them."""
        for video in self._busy:
            lock = self._lock(video)
            lock.acquire()
            _discard(lock)
        return self._busy


def _discard(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
