"""Workers under faults against one undisturbed worker. `python -m tests.kafka.fault_run --help`."""

import argparse
import contextlib
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from stream_detector.connectors.kafka.sink import TopicWriter
from stream_detector.connectors.kafka.snapshots import read_state_topic
from tests.kafka.traps import MID_SNAPSHOT, STEPS
from tests.support.broker import Broker
from tests.support.broker_runs import QUICK, START_MS, Worker, committed
from tests.support.command import wait_for

PARTITIONS, MAX_WORKERS = 6, 3
FAULTS = (
    "join",
    "kill",
    f"kill {MID_SNAPSHOT}",
    *(f"kill {step}" for step in STEPS),
    "freeze",
    *(f"freeze {step}" for step in STEPS[:2]),
    "leave",
    "restart the broker",
)


def messages(count, keys, seed):
    """Keys and values. A tenth of the keys start late and a tenth fall silent; one event in 20 has
    a key of its own, which forces evictions; and some are spikes, bad records or control events."""
    rng = np.random.default_rng(seed)
    noise, chances = rng.normal(size=(count, 3)).round(3).tolist(), rng.random(count).tolist()
    for number, (values, chance) in enumerate(zip(noise, chances, strict=True)):
        sensor, share = number % keys, number / count
        absent = share < sensor / keys if sensor % 10 == 0 else sensor % 10 == 1 and share > 0.6
        key = f"once-{number}" if absent or chance < 0.05 else f"pump-{sensor}"
        event = dict(zip(("temp", "flow", "speed"), values, strict=True))
        event["time"] = START_MS + number * 60_000 // keys
        if chance > 0.9998 and share > 0.1:
            yield key, "{broken" if number % 2 else '{"_control": "reset"}'
        else:
            yield key, json.dumps(event | ({"temp": 25.0} if chance > 0.995 else {}))


class FaultRun:
    def __init__(self, broker, folder, events, keys, seed, emit="all", broken=False):
        self.broker, self.folder, self.broken = broker, Path(folder), broken
        self.rng, self.feed = random.Random(seed), list(messages(events, keys, seed))
        self.topic, self.workers, self.started = broker.topic(PARTITIONS), [], 0
        self.options = ["--emit", emit, "--max-keys", str(keys // 4), "--snapshot-interval", "1"]
        self.stack = contextlib.ExitStack()

    def start(self, name, *options, trapped=True):
        self.started += 1
        log = self.folder / f"worker-{self.started}.log"
        trap = log.with_suffix(".trap")
        patch = f"from tests.kafka.traps import install; install({str(trap)!r}, {self.broken})"
        group = f"{self.topic}.{name}"
        arguments = [self.broker.url(self.topic), "--to", self.broker.url(group), "--group", group]
        worker = Worker(log, *arguments, *self.options, *options, patch=patch * trapped)
        return self.stack.enter_context(worker)

    def join(self):
        self.workers.append(self.start("faulty", *QUICK))

    def connect(self):
        writer = TopicWriter(self.broker.url(self.topic))
        return self.stack.enter_context(contextlib.closing(writer))

    def send(self, part, seconds):
        for piece in np.array_split(np.arange(len(part)), 60):
            keys, values = zip(*(part[row] for row in piece), strict=True)
            self.feeder.send(values, keys)
            time.sleep(seconds / 60)
        self.feeder.flush()

    def at_work(self):
        """Every worker is ready, and they have a share each."""
        shares = [worker.get("/readyz") and worker.metric("lag_events") for worker in self.workers]
        return all(shares) and sum(map(len, shares)) == PARTITIONS

    def inflict(self, fault):
        action, _, step = fault.partition(" ")
        worker = self.rng.choice(self.workers)
        if fault == "restart the broker":
            self.broker.stop()
            self.broker.start()
        elif action == "join":
            self.join()
        elif action == "leave":
            worker.stop()
            self.workers.remove(worker)
        else:
            number = signal.SIGKILL if action == "kill" else signal.SIGSTOP
            if step:
                trap = worker.log.with_suffix(".trap")
                trap.with_suffix(".new").write_text(f"{number.value} {step}")
                trap.with_suffix(".new").rename(trap)
                wait_for(lambda: self.nudge() or not trap.exists())
            else:
                worker.process.send_signal(number)
            self.workers.remove(worker)
            if action == "freeze":
                self.outlast(worker)

    def nudge(self):
        """A trap springs only while events flow, and the burst may be over. Rejects are results."""
        self.nudger.send([b"{nudge"] * 30, [f"nudge-{number}" for number in range(30)])
        self.nudger.flush()

    def outlast(self, frozen):
        """Let it go on only once others have taken over its partitions and worked on them."""
        if not self.workers:
            self.join()
        wait_for(self.at_work)
        frozen.process.send_signal(signal.SIGCONT)
        self.workers.append(frozen)

    def run(self, faults, tell=lambda text: None):
        """What differs from the undisturbed run, and what the feed brought about."""
        with self.stack, ThreadPoolExecutor(1) as background:
            # Before any fault: a writer outlasts a broker's crash, but can't connect during one.
            self.feeder, self.nudger = self.connect(), self.connect()
            size = -(-len(self.feed) // len(faults))
            for number, fault in enumerate(faults):
                if fault == "join" and len(self.workers) == MAX_WORKERS:
                    self.workers.pop().stop()
                while len(self.workers) < (1 if fault == "join" else self.rng.randint(1, 3)):
                    self.join()
                wait_for(self.at_work)
                part = self.feed[number * size :][:size]
                burst = background.submit(self.send, part, 1.5)
                time.sleep(self.rng.uniform(0.1, 1.2))
                tell(f"{number + 1}. {fault}, with {len(self.workers)} at work")
                self.inflict(fault)
                burst.result()
            if not self.workers:
                self.join()
            calm = self.start("calm", "--until-end", trapped=False)
            assert calm.process.wait(600) == 0, calm.log.read_text()
            end = committed(self.broker, f"{self.topic}.calm", self.topic)
            wait_for(lambda: committed(self.broker, f"{self.topic}.faulty", self.topic) == end)
            wait_for(self.at_work)
            for worker in self.workers:
                worker.stop()
                self.workers = self.workers[1:]
                wait_for(lambda: not self.workers or self.at_work())
        return self.compare()

    def outcome(self, name):
        group, by_key = f"{self.topic}.{name}", {}
        for message in self.broker.read(group):
            by_key.setdefault(message.key, []).append(message.value)
        letters = Counter(str(each.headers) for each in self.broker.read(f"{group}.dead-letters"))
        return by_key, letters, read_state_topic(self.broker.url(f"{group}.state"))

    def compare(self):
        (got, got_letters, got_state), (due, letters, state) = map(self.outcome, ("faulty", "calm"))
        seen, expected = (Counter(v for each in side.values() for v in each) for side in (got, due))
        stats = [detector.stats() for detector in state.values()]
        differences = {
            "lost": (expected - seen).total(),
            "doubled": sum(n for value, n in (seen - expected).items() if value in expected),
            "different": sum(n for value, n in seen.items() if value not in expected),
            "keys out of order": sum(got.get(key) != values for key, values in due.items()),
            "dead letters": (letters - got_letters).total() + (got_letters - letters).total(),
            "states": sum(got_state[n].to_bytes() != each.to_bytes() for n, each in state.items()),
        }
        facts = {
            "events": sum(each.events for each in stats),
            "results": expected.total(),
            "dead letters": letters.total(),
            "evictions": sum(each.evictions for each in stats),
            "silent keys": sum(each.keys["silent"] for each in stats),
        }
        return differences, facts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2, help=f"of the {len(FAULTS)} faults")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--emit", default="all", choices=["all", "incidents"])
    parser.add_argument("--broken", action="store_true", help="commit results before offsets")
    given = parser.parse_args()
    faults = list(FAULTS * given.rounds)
    random.Random(given.seed).shuffle(faults)
    folder = tempfile.mkdtemp(prefix="fault-run-")
    print(f"the workers' logs are in {folder}")
    with Broker() as broker:
        run = FaultRun(
            broker, folder, given.events, given.keys, given.seed, given.emit, given.broken
        )
        differences, facts = run.run(faults, lambda text: print(text, flush=True))
    print(facts, differences, sep="\n")
    sys.exit(any(differences.values()))


if __name__ == "__main__":
    main()
