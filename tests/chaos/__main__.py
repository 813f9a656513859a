"""Runs a hub under load and faults, once for each seed, and checks that it kept its promises."""

import argparse
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from chaos.plan import STORES, plan
from chaos.run import run

SHOWN = 5


def seeds(text):
    """`7`, `1-20`, or several such with commas."""
    spans = [part.split("-") for part in text.split(",")]
    return [seed for span in spans for seed in range(int(span[0]), int(span[-1]) + 1)]


def listed(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.items()) or "none"


def run_seed(options, seed):
    """Prints the seed's line, and returns its report, or `None` if the run itself broke down."""
    logs, began = Path(tempfile.mkdtemp(prefix=f"reach-chaos-{seed}-")), time.monotonic()
    try:
        store = STORES[options.store]
        count = store.faults if options.faults is None else options.faults
        faults = plan(seed, count, count * (options.pace or store.pace), store)
        report = run(seed, logs, lambda striker: striker.carry_out(faults), options.store)
    except Exception:
        print(f"seed {seed}: BROKE DOWN; its logs are in {logs}\n{traceback.format_exc()}", flush=True)
        return None
    lines = [
        f"seed {seed}: {'FAILED' if report.breaches else 'ok'} in {time.monotonic() - began:.0f} s; "
        f"{report.faults.total()} faults, {listed(report.work)}; settled in {report.settled_s:.1f} s"
    ]
    for rule, breaches in report.breaches.items():
        lines += [f"  {rule}: {len(breaches)}", *(f"    {breach:.300}" for breach in breaches[:SHOWN])]
    if report.breaches or options.keep:
        (logs / "breaches.txt").write_text("".join(f"{line}\n" for each in report.breaches.values() for line in each))
        lines.append(f"  its logs are in {logs}")
    else:
        shutil.rmtree(logs)
    print("\n".join(lines), flush=True)
    return report


def main():
    parser = argparse.ArgumentParser("chaos", description=__doc__)
    parser.add_argument("--seeds", type=seeds, default="1-20", help="such as 7, or 1-5,9 (default: 1-20)")
    parser.add_argument("--store", choices=STORES, default="postgres", help="a cluster (default), or one `reach dev`")
    parser.add_argument("--faults", type=int, help="for each seed (default: 50, or 25 on SQLite)")
    parser.add_argument("--pace", type=float, help="mean seconds between faults (default: 0.8, or 1.6 on SQLite)")
    parser.add_argument("--jobs", type=int, default=1, help="how many seeds run side by side (default: 1)")
    parser.add_argument("--keep", action="store_true", help="keep the logs of seeds that pass too")
    options = parser.parse_args()

    with ProcessPoolExecutor(options.jobs) as pool:
        reports = dict(zip(options.seeds, pool.map(partial(run_seed, options), options.seeds), strict=True))
    failed = [seed for seed, report in reports.items() if not report or report.breaches]
    titles = {
        "faults": "faults",
        "work": "work",
        "outcomes": "outcomes",
        "repeats": "further attempts, by cause",
        "requests": "requests, by status and asker",
        "loops": "durable handlers",
        "output": "streams and usage",
        "limits": "limits",
        "graphs": "saved graphs",
        "tasks": "tasks",
    }
    for field, title in titles.items():
        total = sum((getattr(report, field) for report in reports.values() if report), Counter())
        print(f"{title}: {listed(dict(sorted(total.items())))}")
    print(f"{len(reports) - len(failed)} of {len(reports)} seeds passed" + (f"; failed: {failed}" if failed else ""))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
