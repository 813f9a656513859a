"""What a call in memory has emitted and used."""

import json
from decimal import Context, Decimal
from typing import Any

from .._output.items import ChunkCounter, OutputItem
from ..models import Sums

# This holds any sum of amounts below 10**18 to the 30 places that the hub keeps, whatever context the test has set.
_EXACT = Context(prec=80)


class MemoryOutput:
    """Any thread may call `add`."""

    def __init__(self) -> None:
        self._chunk_counter = ChunkCounter()
        self._items: list[OutputItem] = []
        self._nested: list[MemoryOutput] = []

    def add(self, item: OutputItem) -> None:
        if item.is_chunk:
            self._chunk_counter.count(item.text)
        self._items.append(item)

    def include_usage_of(self, nested: "MemoryOutput") -> None:
        self._nested.append(nested)

    def chunks(self) -> list[Any]:
        return [json.loads(item.text) for item in self._items if item.is_chunk]

    def usage(self) -> Sums:
        sums: dict[str, Decimal] = {}
        self._add_usage_to(sums)
        return {name: _as_caller_gets(sums[name]) for name in sorted(sums)}

    def _add_usage_to(self, sums: dict[str, Decimal]) -> None:
        reports = [json.loads(item.text, parse_float=Decimal) for item in self._items if not item.is_chunk]
        for report in reports:
            for name, amount in report.items():
                sums[name] = _EXACT.add(sums.get(name, 0), amount)
        for nested in self._nested:
            nested._add_usage_to(sums)


def _as_caller_gets(amount: Decimal) -> int | float:
    return int(amount) if amount == int(amount) else float(amount)
