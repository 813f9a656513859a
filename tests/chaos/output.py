"""What the handlers emit and use. It comes in pieces, each of which is one report of usage and then one chunk.

A chunk says where it comes from, so the checker can tell every run of a step from every other. Its `index` is that of
its entry in a loop, and its `number` counts within its `source`. A report adds `USD`, and 1 to a `tag` that only its
source uses. So a call's sums show how many reports of each source were counted.
"""

from collections import Counter

# The source of what a durable handler emits outside its steps, which is the same in every attempt.
OUTSIDE = "outside"
# No binary fraction holds this, so a sum that is not exact shows.
USD = 0.1


class Output:
    """One attempt's output. Each piece is logged before it is made, so the log has all that the hub can have."""

    def __init__(self, log, context, name):
        self._log = log
        self._context = context
        self._name = name
        # Inside a step, the context gives the step's key in place of the call's.
        self._call = {"skill": context.skill, "key": context.idempotency_key}
        self._counts = Counter()

    def of_attempt(self):
        """A piece from a handler that takes no steps."""
        self._produce(attempt_source(self._context.attempt), 0, self._context.attempt)

    def before_entry(self, index):
        self._produce(OUTSIDE, index, OUTSIDE)

    def of_step(self, index, nonce):
        self._produce(nonce, index, self._context.attempt)

    def _produce(self, source, index, run):
        chunk = {"name": self._name, "source": source, "index": index, "number": self._counts[source, index]}
        self._counts[source, index] += 1
        # Every name of usage becomes a series of the hub's metrics. So a tag is unique only beneath one call or run.
        tag = f"/{self._name.partition('/')[2]} {index} {run}"
        self._log("produced", **chunk, tag=tag, **self._call)
        self._context.usage({tag: 1, "usd": USD})
        self._context.emit(chunk)


def attempt_source(number):
    return f"attempt {number}"
