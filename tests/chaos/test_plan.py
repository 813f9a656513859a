"""What the plans of `make chaos` hold."""

from chaos.plan import EMBEDDED_KINDS, KINDS, STORES, plan

from harness import SERVICES

PLANS = [plan(seed, 50, 40) for seed in range(1, 21)]


def test_a_plan_follows_from_its_seed():
    assert plan(1, 50, 40) == PLANS[0] != PLANS[1]


def test_each_plan_has_every_kind_of_fault():
    for faults in PLANS:
        assert len(faults) == 50
        assert {(fault.action, fault.subject) for fault in faults if fault.action != "destroy"} == KINDS.keys()


def test_each_plan_for_one_process_has_every_kind_of_its_own_and_leaves_the_hub_alive():
    store = STORES["sqlite"]
    for seed in range(1, 21):
        faults = plan(seed, store.faults, store.faults * store.pace, store)
        assert {(fault.action, fault.subject) for fault in faults} == EMBEDDED_KINDS.keys() | {("destroy", "agent")}


def test_every_service_stays_dead_in_some_plan_and_is_then_left_alone():
    deaths = [(fault, faults) for faults in PLANS for fault in faults if fault.action == "destroy"]
    assert {death.subject for death, _ in deaths} == {*SERVICES, "agent"}
    for death, faults in deaths:
        assert [fault for fault in faults if fault.target == death.target][-1] == death
