"""The services' metrics, and the rules and the dashboard that read them."""

import json
import re
import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families

from harness import ROOT, Cluster, Embedded, RawAgent, background, refused, wait_for
from system.support import BASICS, echo, node

ALERTS = ROOT / "deploy/prometheus/alerts.yaml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/reach.json").read_bytes())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


def samples(hub):
    texts = [httpx.get(f"{url}/metrics", trust_env=False).text for url in hub.urls.values()]
    return [sample for text in texts for family in text_string_to_metric_families(text) for sample in family.samples]


def total(hub, name, **labels):
    return sum(each.value for each in samples(hub) if each.name == name and labels.items() <= each.labels.items())


def test_the_metrics_follow_the_work_and_hold_all_that_the_rules_and_the_dashboard_use(own):
    hub = own(Cluster())
    lead = hub.client()
    worker = own(RawAgent(lead, "worker", BASICS, concurrency=2))
    calls = [background(lead.call, "hold") for _ in range(5)]
    wait_for(lambda: total(hub, "reach_waiting_calls", team="default", skill="hold") == 3)
    gauges = ["reach_ready", "reach_connected_agents", "reach_slots", "reach_slots_in_use", "reach_slots_stuck"]
    assert [total(hub, name) for name in gauges] == [5, 1, 2, 2, 0]
    for count in range(1, 6):
        worker.started(count).usage(usd=1).release()
    assert [call.result()["attempts"] for call in calls] == [1] * 5
    wait_for(lambda: total(hub, "reach_waiting_calls") + total(hub, "reach_slots_in_use") == 0)

    refused("NO_ROUTE", lead.call, "no_such_skill")
    assert lead.run([node("a"), node("b", "a", intent="give_up")])["state"] == "FAILED"
    lead.respond(lead.named("ana").ask("review", "lead"), "reject")
    counted = [
        total(hub, "reach_calls_total", skill="hold", state="succeeded"),
        total(hub, "reach_calls_total", skill="give_up", state="failed"),
        total(hub, "reach_call_refusals_total", code="NO_ROUTE"),
        total(hub, "reach_steps_total"),
        total(hub, "reach_requests_total", status="rejected"),
        total(hub, "reach_rpc_duration_seconds_count", rpc="reach.v1.RouterService/Call", code="NO_ROUTE"),
    ]
    assert counted == [5, 1, 1, 2, 1, 2]
    wait_for(lambda: total(hub, "reach_run_duration_seconds_count", state="FAILED") == 1)

    names = {sample.name for sample in samples(hub)}
    used = set(re.findall(r"\b(?:reach|process)_\w+", ALERTS.read_text() + " ".join(QUERIES)))
    assert (used - names, len(used) > 10) == (set(), True)
    described = set(re.findall(r"`(reach_(?!agent_)\w+)`", (ROOT / "docs/observability.md").read_text()))
    assert described == {re.sub("_(bucket|sum|count)$", "", name) for name in names if name.startswith("reach_")}
    for url in hub.urls.values():
        text = httpx.get(f"{url}/metrics", trust_env=False).content
        subprocess.run(["promtool", "check", "metrics"], input=text, check=True)


def test_names_that_users_choose_make_a_bounded_number_of_series(own):
    hub = own(Embedded())
    lead, skills = hub.client(), [f"skill_{n}" for n in range(520)]
    own(RawAgent(lead, "worker", dict.fromkeys(skills, echo)))
    assert lead.run([node(skill, intent=skill) for skill in skills])["state"] == "SUCCEEDED"
    wait_for(lambda: total(hub, "reach_calls_total") == 520)
    assert len([each for each in samples(hub) if each.name == "reach_calls_total"]) == 501


def test_promtool_accepts_the_rules_and_the_dashboards_queries(tmp_path):
    subprocess.run(["promtool", "check", "config", ALERTS.with_name("prometheus.yml")], check=True)
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")} for n, query in enumerate(QUERIES)]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    subprocess.run(["promtool", "check", "rules", ALERTS, tmp_path / "queries.yaml"], check=True)
    assert [name for name in re.findall(r"alert: (\w+)", ALERTS.read_text()) if name not in operations()] == []


def operations():
    return (ROOT / "docs/operations.md").read_text()
