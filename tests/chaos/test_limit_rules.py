"""Each rule about limits finds a doctored history, and allows what a fault may cause."""

import pytest
from chaos.checker import check
from chaos.forgery import OTHER, PER_S, SOUND, changed, event, fault, limited, without
from chaos.journal import History
from chaos.limit_rules import LIMIT_RULES
from chaos.plan import LOST_S
from chaos.work import RATED


def moved(name, *spans, **fields):
    """The sound history, in which the attempts of one call work for other spans."""
    [sent] = [line for line in SOUND if (line["event"], line["name"]) == ("limited", name)]
    return [*without(name=name), *limited(name, sent["t"], *spans, **{"skill": sent["skill"]} | fields)]


# A call that is cancelled at 22 s and works on until 40 s, and one that begins at 30 s.
OVERTAKEN = [
    *SOUND,
    *limited("t/cancelled", 20, (21, 40), outcome="CANCELLED", pid=OTHER),
    event(22, "cancel", "t/cancelled"),
    *limited("t/next", 20.5, (30, 31)),
]
BREACHES = {
    "limited_calls_end_as_they_should": {
        "a wait fails a call": moved("t/2", outcome="TIMED_OUT"),
        "nobody cancelled": moved("t/2", outcome="CANCELLED"),
        "a retry after is a failure": moved("t/2", (8, 9), outcome="HANDLER_FAILED"),
        "no handler returned it": without(event="limited ended", name="t/2"),
    },
    "no_key_is_over_its_limit": {
        "two work at once": moved("t/2", (6.5, 9)),
        "three work under a limit of two": moved("t/c", (3.5, 6)),
        "one slips in between two attempts": moved("t/1", (3.2, 3.8)),
        "a cancel frees the turn before the handler has returned": OVERTAKEN,
        "a brief pause frees the turn": [*OVERTAKEN, fault(22, "pause", LOST_S - 1, victim=OTHER)],
        "a silent attempt is doubled": moved("t/0", (2, 4.5), (4, 5)),
    },
    "turns_are_taken_in_order": {
        "one overtakes": moved("t/1", (10, 11)),
        "one overtakes two under a limit of two": moved("t/c", (1.5, 1.6)),
        "one overtakes a call that is cancelled later": [
            *moved("t/1", outcome="CANCELLED"),
            event(10, "cancel", "t/1"),
        ],
    },
    "no_turn_leaks": {
        "one stays taken": changed({"waiting": ["it waits for its turn"]}, event="filled", skill="two_at_a_time"),
        "a key is not tried": without(event="filled", key="bo"),
    },
    "no_rate_is_exceeded": {
        "one starts early": moved("b/held back", (PER_S, PER_S)),
        "the other skill has its own rate": moved("b/held back", (1.1, 1.1), skill=RATED[1]),
        "a retry is not counted": moved("b/0", (1.1, 1.1), (1.3, 1.3)),
        "an idle key saves up its starts": [
            *SOUND,
            *(line for n in range(3) for line in limited(f"b/later {n}", 50, (50.1, 50.1), skill=RATED[0])),
        ],
    },
}


def test_every_rule_has_breaches_to_find():
    assert list(BREACHES) == [rule.__name__ for rule in LIMIT_RULES]


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in BREACHES.items() for case in cases])
def test_a_breach_is_found(rule, case):
    assert rule in check(History(BREACHES[rule][case]))


def test_the_handler_of_a_lost_agent_may_work_beside_the_next_holder_of_its_turn():
    assert check(History([*OVERTAKEN, fault(22, "isolate", LOST_S + 1, victim=OTHER)])) == {}


def test_calls_that_were_sent_at_once_may_take_their_turns_in_either_order():
    at_once = [*limited("t/x", 20, (23, 24)), *limited("t/y", 20.005, (21, 22))]
    assert check(History([*SOUND, *at_once])) == {}


def test_a_call_may_overtake_one_that_was_cancelled():
    assert check(History([*moved("t/1", outcome="CANCELLED"), event(2, "cancel", "t/1")])) == {}


def test_starts_that_were_held_up_on_their_way_may_come_together():
    assert check(History(moved("b/0", (1.1 + PER_S, 1.1 + PER_S)))) == {}
