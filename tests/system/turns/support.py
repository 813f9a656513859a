"""What the tests of limits share."""

from harness import Skill, stays, wait_for
from system.support import get_call, hold

ONE_EACH = {"limit": 1, "by": "conversation"}


def chat(handler=hold, limit=1, **fields):
    """The skill `chat`, which has a limit for each conversation."""
    return {"chat": Skill(handler, concurrency=ONE_EACH | {"limit": limit}, **fields)}


def say(client, key, conversation="c", **options):
    """Starts a call of `chat`."""
    return client.start_call("chat", {"conversation": conversation}, key=key, **options)


def keys(*agents):
    """The keys of the attempts that these agents have started, in order."""
    attempts = [attempt for agent in agents for attempt in agent.ran()]
    return [attempt.key for attempt in sorted(attempts, key=lambda attempt: attempt.started_at)]


def only_started(agent, *expected):
    """Checks that the agent starts attempts of just these calls, in this order, and then no more."""
    wait_for(lambda: keys(agent), lambda started: len(started) >= len(expected))
    stays(lambda: keys(agent), list(expected), seconds=0.15)


def waits_for(client, key, word):
    """Waits until a call says that it waits, for a reason that has this word. Returns the reason."""
    call = wait_for(lambda: get_call(client, key), lambda call: call["state"] == "waiting" and word in call["reason"])
    return call["reason"]


def most_at_once(attempts):
    """The most of these ended attempts that were ever at work together."""
    return max(sum(other.started_at <= one.started_at < other.ended_at for other in attempts) for one in attempts)
