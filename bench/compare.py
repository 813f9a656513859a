"""Measures Reach and Restate in turn on the same work, and prints the medians. `make compare` sets it up."""

import argparse
import fcntl
import os
import socket
import statistics
import struct
import sys
from pathlib import Path

import chart
import uvloop
import with_reach
import with_restate
from stage import Stage
from work import FIGURES, measure

ROOT = Path(__file__).resolve().parent.parent
RESTATE = ROOT / ".tools/restate/restate-server"


def isolate() -> None:
    """Starts again with no network but loopback. So the usual ports are free, and Restate's update check stays in."""
    if not os.environ.get("COMPARE_IS_ISOLATED"):
        command = ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {"COMPARE_IS_ISOLATED": "1"})
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


async def compare(reach: Path, rounds: int, scale: float) -> chart.Pairs:
    ours, theirs = [], []
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        # The system's temporary folder may be in memory, where a commit costs nothing.
        async with Stage(ROOT / ".tools") as stage:
            ours.append(await measure(await with_reach.start(stage, reach), scale))
        async with Stage(ROOT / ".tools") as stage:
            theirs.append(await measure(await with_restate.start(stage, RESTATE), scale))
    return {
        figure: (statistics.median(each[figure] for each in ours), statistics.median(each[figure] for each in theirs))
        for figure in FIGURES
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reach", type=Path, help="the `reach` program, built for release")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="default: 3")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of work; default: 1")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the figures, as SVG")
    args = parser.parse_args()
    isolate()
    pairs = uvloop.run(compare(args.reach.resolve(), args.rounds, args.scale))
    print(chart.table(pairs))
    if args.chart:
        args.chart.write_text(chart.svg(pairs))


if __name__ == "__main__":
    main()
