"""Kill runs on feed.csv at random moments, and compare the outputs with an undisturbed run's.

Usage: killing.py SUFFIX KILLS. Each run is a fork of this process, which spares it the imports.
"""

import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

from stream_detector.cli.main import execute
from stream_detector.service.snapshots import read_snapshot

SPEED = "20000"  # so that a short file comes in many batches


def run(name, suffix, *more):
    files = ["--to", f"{name}.{suffix}", "--dead-letters", f"{name}.dead"]
    return execute(["run", "feed.csv", "--emit", "all", "--quiet", *files, *more])


def was_killed(suffix, after):
    child = os.fork()
    if not child:
        status = 70
        try:
            paced = ["--speed", SPEED] * (after is not None)
            status = run("out", suffix, "--state", "state", "--snapshot-interval", "0.03", *paced)
        finally:
            os._exit(status)
    if after is not None:
        time.sleep(after)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), status
    return status != 0


def is_ahead_of_the_snapshot(output):
    if not Path("state/snapshot").exists():
        return False
    return output.stat().st_size > read_snapshot("state").manifest.outputs[str(output)].length


def main(suffix, wanted):
    assert run("whole", suffix, "--speed", "1e9") == 0
    started = time.monotonic()
    was_killed(suffix, None)
    longest = 0.1 + time.monotonic() - started  # in step with the machine's load
    moments, kills, ahead = random.Random(0), 0, 0
    while kills < wanted:
        shutil.rmtree("state")
        while was_killed(suffix, moments.uniform(0, longest) if kills < wanted else None):
            kills += 1
            ahead += is_ahead_of_the_snapshot(Path(f"out.{suffix}").resolve())
        for each in (suffix, "dead"):
            assert Path(f"out.{each}").read_bytes() == Path(f"whole.{each}").read_bytes(), each
    print(json.dumps({"kills": kills, "left_unsaved_output": ahead}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
