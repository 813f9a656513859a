"""The clerk's skills. Each is a command, which reads its payload on standard input and prints its result."""

import csv
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

PERMANENT_FAILURE = 65
SALES = Path("sales")
OUT = Path("out")

Result = dict[str, Any]


class BadSourceError(Exception):
    """Reading the file again would not help."""


def read_sales(shop: str) -> Result:
    path = SALES / f"{shop}.csv"
    if not path.is_file():
        raise BadSourceError(f"{path} is missing")
    rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    try:
        cents = sum(int(row["quantity"]) * int(row["cents"]) for row in rows)
    except (KeyError, TypeError, ValueError):
        raise BadSourceError(f"line {rows.line_num} of {path} is not a sale") from None
    return {"shop": shop, "cents": cents}


def add_up(takings: list[Result | None]) -> Result:
    # A failed item that was tolerated has `null` as its result.
    by_shop = {each["shop"]: each["cents"] for each in takings if each is not None}
    return {"by_shop": by_shop, "total": sum(by_shop.values())}


def write_report(by_shop: dict[str, int], total: int, missing: list[str]) -> Result:
    lines = [f"# Sales: {total / 100:.2f} euros"]
    lines += [f"- {shop}: {cents / 100:.2f}" for shop, cents in by_shop.items()]
    lines += [f"- {shop}: no figures" for shop in missing]
    return {"text": "\n".join(lines)}


def write_out(name: str, text: str) -> Result:
    OUT.mkdir(exist_ok=True)
    path = OUT / name
    path.write_text(f"{text}\n", encoding="utf-8")
    return {"path": str(path)}


def file_report(name: str, text: str, note: str) -> Result:
    return write_out(name, f"{text}\n\n{note}" if note else text)


def raise_alert(run_id: str, graph_name: str, state: str, failed_nodes: list[Result], **_: Any) -> Result:
    lines = [f"The run {run_id} of {graph_name} is {state}."]
    lines += [f"{node['id']}: {node['error']['message']}" for node in failed_nodes]
    return write_out(f"alert-{run_id}.txt", "\n".join(lines))


SKILLS: list[Callable[..., Result]] = [read_sales, add_up, write_report, file_report, raise_alert]

if __name__ == "__main__":
    skill = {skill.__name__: skill for skill in SKILLS}[sys.argv[1]]
    try:
        print(json.dumps(skill(**json.load(sys.stdin.buffer))))
    except BadSourceError as error:
        print(error, file=sys.stderr)
        sys.exit(PERMANENT_FAILURE)
