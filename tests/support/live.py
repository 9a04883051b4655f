"""The run loop on its own thread, with a live view, fed by the test."""

import json
import queue
import threading
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa

from stream_detector import Settings
from stream_detector.events.batch import Batch
from stream_detector.events.roles import Roles
from stream_detector.service import loop
from stream_detector.service.keepers import MemoryKeeper
from stream_detector.service.live import LiveView


class LiveRun:
    """The loop's source and sink."""

    def __init__(self, **settings):
        self.view = LiveView()
        self.keeper = MemoryKeeper(Settings(**settings))
        self.results = []
        self._queue = queue.Queue()
        self._sent = 0

    def send(self, values, keys=None, features=("temp", "rpm"), timed=True, **more):
        """One event a second. Returns once the view has seen them."""
        positions = self._sent + np.arange(len(values))
        self._sent += len(values)
        times = (np.datetime64("2026-03-01T00:00:00") + positions).astype("datetime64[ns]")
        keys = None if keys is None else pa.array(keys, pa.string())
        roles = Roles(features=tuple(features))
        done = threading.Event()
        batch = Batch(roles, values, positions, self._sent, keys, times if timed else None, **more)
        self._queue.put((batch, done))
        assert done.wait(180)

    def get(self, path, **query):
        with urllib.request.urlopen(f"{self.view.url}{path}?{urlencode(query)}") as response:
            return json.load(response)

    def batches(self):
        while True:
            try:
                batch, done = self._queue.get(timeout=0.02)
            except queue.Empty:
                yield None
            else:
                yield batch
                done.set()

    def write(self, batch, result):
        self.results.append(result)


@contextmanager
def live_run(**settings):
    run, stop = LiveRun(**settings), threading.Event()
    run.thread = threading.Thread(target=loop.run, args=(run, run.keeper, run, [run.view], stop))
    run.thread.start()
    try:
        yield run
    finally:
        stop.set()
        run.thread.join()
        run.view.close()


def noise(count, features=2, seed=0):
    """Readings of 50 +/- 1."""
    return np.random.default_rng(seed).normal(50, 1, (count, features))
