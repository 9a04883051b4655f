"""The command as a user runs it, and a small feed to run it on."""

import json
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

from stream_detector.cli.main import execute

COMMAND = [sys.executable, "-m", "stream_detector"]
HEADER = "time,sensor,temp,rpm\n"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        """The one line that a failed run ends with."""
        assert self.status != 0
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert errors == self.err.splitlines()[-1:]
        return errors[0]


def call(capfd, *arguments):
    """In this process, which spares each test the imports."""
    capfd.readouterr()
    return Outcome(execute([str(argument) for argument in arguments]), *capfd.readouterr())


def start(*arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, **pipes | options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def readings(events=3000, keys=("pump-1", "pump-2", "pump-3")):
    """CSV lines, one a second, with a spike in `temp` at every 700th event."""
    random = np.random.default_rng(0)
    times = np.datetime64("2026-03-01T00:00:00") + np.arange(events)
    temp, rpm = random.normal([50, 900], [1, 10], (events, 2)).round(3).T
    temp[700::700] += 60
    return [f"{times[i]}Z,{keys[i % len(keys)]},{temp[i]},{rpm[i]}\n" for i in range(events)]


def save(path, lines, header=HEADER):
    path.write_text(header + "".join(lines))
    return path
