"""Load and run damaged states whose checksum is right: `python -m tests.model.fuzz_states 1000`.

It runs as a process of its own, as a bad index in machine code would take the process down. With
NUMBA_DISABLE_JIT=1 it is slower, and every index is checked.
"""

import collections
import faulthandler
import json
import math
import resource
import sys
import traceback
import types

import crc32c
import numba
import numpy as np

from stream_detector import Detector
from stream_detector.engine import snapshot
from stream_detector.errors import DetectorError
from tests.model.eventful import eventful, feed

METHODS = ("auto", "kmeans", "minibatch-kmeans", "mixture", "pca")
EXTREMES = [
    np.array([value], kind).tobytes()
    for kind in ("f8", "f4")
    for value in (np.nan, np.inf, -np.inf, -1, 0, 1e38)
] + [np.array([value], "i8").tobytes() for value in (-1, -(2**63), 2**63 - 1, 1, 40, -1000)]


def sealed(body):
    return bytes(body) + snapshot.CHECKSUM.pack(crc32c.crc32c(body))


def pieces_of(detector):
    header, _, state = snapshot.decode(detector.to_bytes())
    return [bytes(piece) for piece in snapshot.encode(header, state) if len(piece)][:-1]


def mutated(random, pieces):
    """Each piece is as likely to be hit, as the small ones hold the indices."""
    pieces = [bytearray(piece) for piece in pieces]
    piece = pieces[random.integers(len(pieces))]
    for _ in range(random.choice([1, 3, 20])):
        new = EXTREMES[random.integers(len(EXTREMES))] if random.random() < 0.5 else random.bytes(1)
        at = random.integers(len(piece) // len(new)) * len(new)
        piece[at : at + len(new)] = new
    return sealed(b"".join(pieces))


def use(data, stream, end):
    detector = Detector.from_bytes(data)
    detector.stats(), detector.open_incidents()
    for key in filter(detector.__contains__, detector.keys()):  # a name may have been hit
        detector.describe(key)
    dict(feed(detector, stream, 300, end, bands=True).reasons)
    detector.accept("k0"), detector.reset("k1"), detector.open_incidents(), detector.to_bytes()


def let_maths_give_nan():
    """As machine code does, where Python's raises."""
    lenient = {
        name: getattr(np, name) for name in ("sqrt", "log", "log10", "log1p", "exp", "expm1")
    }
    for name, module in sys.modules.items():
        if name.startswith("stream_detector.model."):
            module.math = types.SimpleNamespace(**vars(math) | lenient)


def is_pythons_arithmetic(error):
    """Such as a NaN or a large number put into an integer field, which machine code lets pass."""
    where = traceback.extract_tb(error.__traceback__)[-1].filename
    return numba.config.DISABLE_JIT and "/stream_detector/model/" in where


def main(rounds, seed=0):
    if numba.config.DISABLE_JIT:
        let_maths_give_nan()
    stream, states = eventful(0, 600, d=2, key_count=8), []
    for method in METHODS:
        detector = Detector(method=method, max_keys=6, warmup=20)
        feed(detector, stream, 0, 300)
        states.append(pieces_of(detector))
    random, outcomes = np.random.default_rng(seed), collections.Counter()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for turn in range(rounds):
        faulthandler.dump_traceback_later(120, exit=True)  # a hang; compiling takes less
        try:
            data = mutated(random, states[turn % len(states)])
            use(data, stream, 340 if numba.config.DISABLE_JIT else 600)
            outcomes["ran"] += 1
        except DetectorError:
            outcomes["refused"] += 1
        except (ArithmeticError, ValueError) as error:
            if not is_pythons_arithmetic(error):
                raise
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before
    print(json.dumps({**outcomes, "memory_growth": growth}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
