"""What the clients ask of the agents: the skills, and the calls and graphs that a seed draws."""

# Each skill is named after its `delivery`.
SKILLS = ["at_most_once", "at_least_once", "idempotent"]
# Longer than any run, so that no outage and no slow machine ends a call.
FOR_EVER_MS = 3_600_000
# The `timeout_ms` of the calls that are meant to go silent.
SILENCE_MS = 1500
OPTIONS = {
    "timeout_ms": FOR_EVER_MS,
    "max_duration_ms": FOR_EVER_MS,
    "queue_timeout_ms": FOR_EVER_MS,
    "retry_policy": {"max_retries": 1000, "backoff": "fixed", "backoff_base_ms": 100},
}


def draw_call(name, rng):
    """A skill, a payload for `chaos.agent`, and a `timeout_ms`."""
    skill, payload, sort = rng.choice(SKILLS), {"name": name, "ms": rng.choice([0, 50, 300, 1200])}, rng.random()
    if sort < 0.08:
        silent = {"hang": 1} if skill == "idempotent" else {"ms": SILENCE_MS + 1000}
        return skill, payload | silent, SILENCE_MS
    if sort < 0.2:
        payload["fail"] = rng.randint(1, 2)
    elif sort < 0.24:
        payload["permanent"] = True
    elif sort < 0.4:
        payload["children"] = [(rng.choice(SKILLS), {"name": f"{name}/{n}", "ms": 200}) for n in range(2)]
        payload["fail"] = rng.randint(0, 1)
    return skill, payload, FOR_EVER_MS


def draw_graph(name, rng):
    """Each node is given its parents' outputs. Only the last may be `at_most_once`, and so end as unknown."""

    def node(id, *parents, skills=SKILLS[1:], **payload):
        mapping = {"given": parents} if parents else {}
        payload = {"name": f"{name}/{id}", "ms": rng.choice([0, 100, 500]), **payload}
        return {"id": id, "depends_on": parents, "payload": payload, "data_mapping": mapping} | (
            {"intent": rng.choice(skills), **OPTIONS} if skills else {"approval": {"to": "judge"}}
        )

    each = node("each", "first") | {"for_each": "input.items"}
    each["data_mapping"]["name"] = "item"
    fallback = {"intent": "idempotent", "payload": {"name": f"{name}/second"}}
    return [
        node("first", fail=rng.randint(0, 1)),
        node("second", "first", name=f"{name}/refused", permanent=True) | {"fallback": fallback},
        each,
        node("approval", "second", skills=None),
        node("last", "approval", "each", skills=SKILLS),
    ]
