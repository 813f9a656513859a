"""Runs a handler in memory, with a crash after each of its entries."""

import ast
import collections
import re

from agent_reach import Context, Reject, testing
from harness import ROOT


def approve(request):
    return True


def reject(request):
    raise Reject("too much")


class Replayed:
    """`work(ctx, note)` is the handler. `note(x)` marks work that must not be done twice for one call."""

    def __init__(self, work, **options):
        notes = collections.defaultdict(list)
        results = []

        async def handler(ctx: Context):
            results.append(await work(ctx, notes[ctx.idempotency_key].append))
            return results[-1]

        run = testing.run(handler, crash_everywhere=True, **options)
        self.result = run.result
        self.chunks = run.chunks
        self.usage = run.usage
        self.entries = run.journal.entries
        self.notes = next(iter(notes.values()))
        assert len(results) > 1
        assert results == [results[0]] * len(results)
        # A crash may cut off work that runs beside the stored entry, so a test keeps such work out of its notes.
        assert list(notes.values()) == [self.notes] * len(notes)


async def line_of_the_manual(heading, **names):
    """Runs the line that docs/agent-loops.md shows under a heading, and returns the variables."""
    page = (ROOT / "docs/agent-loops.md").read_text()
    line = re.search(rf"### {heading}\n\n```python\n(.*)", page)[1]
    await eval(compile(line, heading, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    return names
