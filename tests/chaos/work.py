"""What the clients ask of the agents: the skills, and the calls and graphs that a seed draws."""

# Each skill is named after its `delivery`.
SKILLS = ["at_most_once", "at_least_once", "idempotent"]
# One more skill, which is `at_least_once`, waits for this member's approval. So do the approval nodes.
GATED, APPROVER = "gated", "approver"
# The skill whose handler is durable, and how long that only waits before it is unloaded.
LOOP = "loop"
SUSPEND_AFTER_MS = 400
# The type of the requests that it makes.
QUESTION = "question"
# The skills with a `concurrency`, and how many calls each allows for one value of the payload's `key`.
TURNS = {"one_at_a_time": 1, "two_at_a_time": 2}
TURN_KEYS = ["ana", "bo"]
# The skills that share one rate, and the values of `key` that each have it to themselves.
RATED = ["rated", "rated_too"]
RATE = {"limit": 2, "per_ms": 1500, "by": "key", "name": "provider"}
RATE_KEYS = ["ana", "bo", "cy"]
# The label that holds the name of a call or a run, and that all beneath it inherits.
LABEL = "work"
# What a gated payload's `verdict` tells the approver to answer. For `ignore`, it gives no answer.
ANSWERS = {
    "approve": ("approve", {}),
    "edit": ("approve", {"amount": 120, "reason": "half is enough"}),
    "reject": ("reject", {"reason": "as the payload says"}),
}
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


def gated(verdict):
    """The fields that a payload needs if it goes before the approver."""
    return {"verdict": verdict, "amount": 250}


def draw_call(name, rng):
    """A skill, a payload for `chaos.agent`, and a `timeout_ms`."""
    skill = rng.choice(SKILLS)
    payload = {"name": name, "ms": rng.choice([0, 50, 300, 1200])}
    if rng.random() < 0.15:
        skill = GATED
        payload |= gated(rng.choice([*ANSWERS, "ignore"]))
    if rng.random() < 0.25:
        payload["asks"] = True
    # The others stay on the path of calls that store no output.
    payload["emits"] = rng.random() < 0.35
    sort = rng.random()
    if sort < 0.08:
        silent = {"hang": 1} if skill == "idempotent" else {"ms": SILENCE_MS + 1000}
        return skill, payload | silent, SILENCE_MS
    if sort < 0.2:
        payload["fail"] = rng.randint(1, 2)
    elif sort < 0.24:
        payload["permanent"] = True
    elif sort < 0.4:
        child = {"ms": 200, "emits": payload["emits"]}
        payload["children"] = [(rng.choice(SKILLS), {"name": f"{name}/{n}", **child}) for n in range(2)]
        payload["fail"] = rng.randint(0, 1)
    return skill, payload, FOR_EVER_MS


def draw_loop(name, rng, kinds):
    """A payload for `chaos.loop_handler`: a step, and then an entry of each of these kinds, with a step after each."""

    def step():
        # The longest outlasts the heartbeat timeout, so that it can end in an attempt that has been replaced.
        return {"op": "step", "ms": rng.choices([0, 100, 800, 6000], weights=[4, 2, 2, 1])[0]}

    def entry(kind, part):
        if kind == "sleep":
            return {"op": "sleep", "ms": rng.choice([1, 200, 1000, 3000])}
        if kind == "receive":
            return {"op": "receive"}
        if kind == "call":
            return {"op": "call", "skill": rng.choice(SKILLS), "payload": {"name": part, "ms": 200, "emits": True}}
        if kind == "gated call":
            return {"op": "call", "skill": GATED, "payload": {"name": part, **gated(rng.choice(["approve", "edit"]))}}
        if kind == "child":
            return {"op": "child", "payload": draw_loop(part, rng, ["sleep"])}
        verdict = "ignore" if kind == "unanswered ask" else rng.choice(["approve", "reject"])
        return {"op": "ask", "payload": {"name": part, "verdict": verdict}}

    ops = [step()]
    for kind in kinds:
        ops += [entry(kind, f"{name}/{len(ops)}"), step()]
    # In some, the first attempt fails once it has come to this entry.
    return {"name": name, "ops": ops, "fail_at": rng.choice([None, None, rng.randrange(len(ops))])}


def draw_turn(name, rng, key):
    """A payload for `chaos.limit_handler` under a `concurrency`, and a `timeout_ms`."""
    payload = {"name": name, "key": key, "ms": rng.choice([0, 100, 300])}
    sort = rng.random()
    if sort < 0.05:
        return payload | {"ms": SILENCE_MS + 300}, SILENCE_MS
    if sort < 0.2:
        payload["first"] = rng.choice(["fail", "retry after", "give up"])
    elif sort < 0.35:
        payload["sleep_ms"] = SUSPEND_AFTER_MS + 100
    return payload, FOR_EVER_MS


def draw_rated(name, rng, key):
    """A payload for `chaos.limit_handler` under the rate."""
    return {"name": name, "key": key, "ms": 0, "first": rng.choices([None, "fail", "retry after"], [8, 1, 1])[0]}


def draw_graph(name, rng):
    """Each node is given its parents' outputs. Only the last may be `at_most_once`, and so end as unknown."""

    def node(id, *parents, skills=SKILLS[1:], **payload):
        mapping = {"given": parents} if parents else {}
        payload = {"name": f"{name}/{id}", "ms": rng.choice([0, 100, 500]), "emits": rng.random() < 0.5, **payload}
        return {"id": id, "depends_on": parents, "payload": payload, "data_mapping": mapping} | (
            {"intent": rng.choice(skills), **OPTIONS} if skills else {"approval": {"to": APPROVER}}
        )

    each = node("each", "first") | {"for_each": "input.items"}
    each["data_mapping"]["name"] = "item"
    fallback = {"intent": "idempotent", "payload": {"name": f"{name}/second"}}
    return [
        node("first", fail=rng.randint(0, 1)),
        node("second", "first", name=f"{name}/refused", permanent=True) | {"fallback": fallback},
        each,
        node("approval", "second", skills=None, verdict="approve"),
        node("gated", "first", skills=[GATED], fail=rng.randint(0, 1), **gated(rng.choice(["approve", "edit"]))),
        node("last", "approval", "gated", "each", skills=SKILLS),
    ]


def doomed_graph(name, ending):
    """Nodes that all ask for approval at once, and get none. For the `ending` `FAILED`, they are refused it."""
    verdict = "reject" if ending == "FAILED" else "ignore"

    def node(id, **fields):
        return {"id": id, "payload": {"name": f"{name}/{id}", **gated(verdict)}, **fields}

    expiring = node("expiring", approval={"to": APPROVER, "expires_in_ms": 300 if ending == "FAILED" else FOR_EVER_MS})
    expiring["payload"]["verdict"] = "ignore"
    return [
        node("approval", approval={"to": APPROVER}),
        expiring,
        node("gated", intent=GATED, **OPTIONS),
        node("each", intent=GATED, for_each="input.items", data_mapping={"name": "item"}, **OPTIONS),
    ]
