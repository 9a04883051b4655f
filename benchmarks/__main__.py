"""`python -m benchmarks [AREA ...] [--quick]`: our figures beside the peers', as Markdown."""

import argparse
import importlib
import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # one core for everyone

from benchmarks.common import Row

AREAS = ("engine", "scale", "files", "command", "workbench", "metrics", "kafka")


def figure(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:.3g}"


def line(row: Row) -> str:
    peer = ratio = ""
    if row.peer is not None:
        peer, ratio = f"{row.peer_name}: {figure(row.peer)}", f"{figure(row.ours / row.peer)}x"
    return f"| {row.path} | {figure(row.ours)} {row.unit} | {peer} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"of {', '.join(AREAS)}")
    parser.add_argument("--quick", action="store_true", help="smaller inputs, and fewer of them")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"unknown area {unknown.pop()!r}")
    for area in arguments.areas or AREAS:
        print(f"\n## {area}\n\n| Path | Ours | Peer | Ratio |\n|---|---|---|---|")
        for row in importlib.import_module(f"benchmarks.{area}").measure(arguments.quick):
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
