"""Keeps a backbone's network busy: threads decode a video each, and their clips are batched across videos."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import Clips, UserError, Video
from vtgbench.api.backbone import ClipBackbone

POLL_SECONDS = 0.1
MIN_QUEUE = 4  # clips

# A clip; or the end of a video, as None or as the reason why it stopped.
Decoded = tuple[Video, np.ndarray | UserError | None]
Outcome = tuple[Video, Clips | UserError]


def decoded(
    backbone: ClipBackbone, videos: Iterable[Video], wanted: Callable[[Video], bool], workers: int, ahead: int
) -> Generator[Decoded, None, None]:
    """Yield the clips of the `wanted` videos, interleaved. At most `ahead` clips wait, so memory is flat."""
    items: queue.Queue[Decoded | BaseException | None] = queue.Queue(ahead)
    remaining, turn, stop = iter(videos), threading.Lock(), threading.Event()

    def put(item: Decoded | BaseException | None) -> None:
        while not stop.is_set():
            with suppress(queue.Full):
                return items.put(item, timeout=POLL_SECONDS)
        raise InterruptedError

    def take() -> Video | None:
        with turn:
            return None if stop.is_set() else next(remaining, None)

    def work() -> None:
        try:
            for video in iter(take, None):
                try:
                    if wanted(video):
                        assert video.path is not None
                        for clip in backbone.decode(video.path):
                            put((video, clip))
                        put((video, None))
                except UserError as error:
                    put((video, error))
            put(None)
        except BaseException as error:
            with suppress(InterruptedError):
                put(error)

    threads = [threading.Thread(target=work, name="decoder", daemon=True) for _ in range(workers)]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            while (item := items.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
    finally:
        stop.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


class Pipeline:
    """Runs a backbone's network over decoded clips. It is loaded when the first clip arrives."""

    def __init__(self, backbone: ClipBackbone, device: torch.device, workers: int, batch_size: int) -> None:
        self.backbone, self.device, self.workers, self.batch_size = backbone, device, workers, batch_size
        self._buffer: Tensor | None = None

    @cached_property
    def network(self) -> Callable[[Tensor], Tensor]:
        """The backbone's network, on the device."""
        return self.backbone.network(self.device)

    @cached_property
    def _copies(self) -> Any:
        return torch.cuda.Stream(self.device)

    def run(self, videos: Iterable[Video], wanted: Callable[[Video], bool]) -> Generator[Outcome, None, None]:
        """Yield each wanted video as it is finished. While the device works on a batch, the next one is filled."""
        rows: dict[Video, list[np.ndarray]] = defaultdict(list)
        running: tuple[list[Decoded], Tensor | None] = [], None

        def collect(entries: list[Decoded], output: Tensor | None) -> list[Outcome]:
            values, finished = iter(() if output is None else output.float().cpu().numpy()), []
            for video, item in entries:
                if isinstance(item, np.ndarray):
                    rows[video].append(next(values).copy())
                else:
                    own = rows.pop(video, [])
                    finished.append((video, item or self.backbone.join(own)))
            return finished

        ahead = max(MIN_QUEUE, 2 * self.batch_size)
        with closing(decoded(self.backbone, videos, wanted, self.workers, ahead)) as items:
            for entries, batch in self._batches(items):
                finished = collect(*running)
                if batch is not None and self.device.type == "cpu":
                    yield from finished  # the call below blocks, and these should not wait for it
                    finished = []
                running = entries, None if batch is None else self.network(batch)
                yield from finished
        yield from collect(*running)

    def _batches(self, items: Iterable[Decoded]) -> Iterator[tuple[list[Decoded], Tensor | None]]:
        """The last batch is as large as the others, so that a row does not depend on the batch it falls in."""
        entries: list[Decoded] = []
        count = 0
        for video, item in items:
            if isinstance(item, np.ndarray):
                self._slots(item)[count] = item
                count, item = count + 1, item[:0].copy()  # the entry only marks its place
            entries.append((video, item))
            if count in (0, self.batch_size):
                yield entries, self._upload() if count else None
                entries, count = [], 0
        yield entries, self._upload() if count else None

    def _slots(self, clip: np.ndarray) -> np.ndarray:
        if self._buffer is None:
            self._buffer = torch.from_numpy(np.zeros((self.batch_size, *clip.shape), clip.dtype))
            self._buffer = self._buffer.pin_memory() if self.device.type == "cuda" else self._buffer
        return self._buffer.numpy()

    def _upload(self) -> Tensor:
        assert self._buffer is not None
        if self.device.type != "cuda":
            return self._buffer.to(self.device, copy=True)
        with torch.cuda.stream(self._copies):  # a stream of its own does not wait for the batch that is running
            batch = self._buffer.to(self.device)
        batch.record_stream(torch.cuda.current_stream(self.device))
        return batch
