"""Each rule about tasks finds a doctored history, and allows what a fault may cause."""

import pytest
from chaos.checker import check
from chaos.forgery import OTHER, SOUND, changed, event, fault, task_try, without
from chaos.journal import History
from chaos.plan import LOST_S
from chaos.task_rules import TASK_RULES

AGENT_2 = {"holder": "agent-2", "pid": OTHER}
# An agent holds the task from 10 s on. Another member has it from 20 s to 21 s.
HELD = [*SOUND, *task_try("held", 10, 10.1, **AGENT_2)]
RIVAL = task_try("rival", 20, 20.1, 21, 21.1, outcome="released")
REFUSED = [*SOUND, *task_try("refused", 10, 10.1, 30, 30.1, refusal="PERMISSION_DENIED", **AGENT_2)]
STUCK = event(60, "stuck", "k/long", holder="agent-2")
KILL = fault(12, "kill", victim=OTHER)

BREACHES = {
    "one_holder_a_task": {
        "two win a race": [*SOUND, *task_try("also", 2, 2.2, 3, 3.1, outcome="released", holder="approver")],
        "one takes it from a live agent": [*HELD, *RIVAL, fault(25, "kill", victim=OTHER)],
        "a brief pause frees it": [*REFUSED, *RIVAL, fault(12, "pause", LOST_S - 1, victim=OTHER)],
        "a late finish is accepted": [
            *SOUND,
            *task_try("late", 10, 10.1, 30, 30.1, outcome="released", **AGENT_2),
            *RIVAL,
            fault(12, "pause", LOST_S + 1, victim=OTHER),
        ],
        "a stranger finishes it": changed({"refusal": None}, event="stray finish"),
    },
    "a_live_holder_keeps_its_task": {
        "an agent loses it": REFUSED,
        "a restart of a scheduler forgets the claim": [*REFUSED, fault(12, "kill", subject="scheduler", victim=5)],
        "a client loses it": changed({"refusal": "PERMISSION_DENIED"}, event="task finished", token="given back"),
    },
    "every_task_ends_once": {
        "it is ready again": changed({"state": "READY", "result": None}, event="task"),
        "it has another's result": changed({"result": "given back"}, event="task"),
        "it ends twice": changed({"outcome": "failed"}, event="finishing", token="given back"),
        "a refused finish stands": changed({"refusal": "PERMISSION_DENIED"}, event="task finished", token="last"),
        "it is gone": without(event="task"),
    },
    "a_dead_holders_task_is_freed": {
        "a killed agent keeps it": [*HELD, KILL, STUCK],
        "an agent that has shut down keeps it": [*HELD, fault(12, "term", victim=OTHER), STUCK],
        "a member that was refused has it": [*SOUND, STUCK | {"holder": "approver"}],
    },
}
ALLOWED = {
    "a killed holder's task goes to another": [*HELD, KILL, *RIVAL],
    "a lost holder's finish is refused": [*REFUSED, *RIVAL, fault(12, "isolate", LOST_S + 1, victim=OTHER)],
    "a finish stands whose answer was lost": [*without(event="task finished", token="last"), fault(72.05, "kill")],
    "a claim arrives after its sender has died": [*SOUND, *task_try("unanswered", 11.9, **AGENT_2), KILL, STUCK],
    "an agent claims while it is lost": [*HELD, fault(5, "isolate", LOST_S + 1, victim=OTHER), KILL, STUCK],
}


def test_every_rule_has_breaches_to_find():
    assert list(BREACHES) == [rule.__name__ for rule in TASK_RULES]


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in BREACHES.items() for case in cases])
def test_a_breach_is_found(rule, case):
    assert rule in check(History(BREACHES[rule][case]))


@pytest.mark.parametrize("case", ALLOWED)
def test_what_a_fault_may_cause_is_allowed(case):
    assert check(History(ALLOWED[case])) == {}
