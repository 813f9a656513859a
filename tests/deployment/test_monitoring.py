"""A real Prometheus scrapes the five services. Every panel of the dashboard has data, and every alert can go off."""

import json
import re

import pytest
from deployment.prometheus import Prometheus

from harness import ROOT, SERVICES, Cluster, Postgres, RawAgent, background, refused, wait_for
from system.support import BASICS, MORTAL, at_once, cancel, echo, fail, first_then, node, outcome, retries, stubborn

pytestmark = pytest.mark.slow

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/reach.json").read_bytes())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
LEGENDS = [target["legendFormat"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


def scrape(own, hub):
    return own(Prometheus({f"reach-{service}": hub.urls[service] for service in SERVICES}))


def test_every_query_of_the_dashboard_gives_series_with_the_labels_of_its_legend(own):
    hub = own(Cluster())
    prometheus = scrape(own, hub)
    assert sorted(each["service"] for each in prometheus.query("reach_ready")) == sorted(f"reach-{s}" for s in SERVICES)
    lead = hub.client()
    own(RawAgent(lead, "worker", BASICS | {"flaky": first_then(fail, echo)}))
    own(RawAgent(lead, "busy", {"slow": stubborn}, concurrency=1))
    for number in range(2):
        lead.start_call("slow", key=f"slow-{number}", timeout_ms=600_000, queue_timeout_ms=600_000)

    def work():
        lead.call("flaky", retry_policy=retries(1))
        refused("NO_ROUTE", lead.call, "no_such_skill")
        lead.run([node("a")])
        lead.respond(lead.named("ana").ask("review", "lead"), "approve")

    def has_data(query, legend):
        series = prometheus.query(query.replace("$__rate_interval", "1m"))
        names = re.findall(r"\{\{(\w+)\}\}", legend)
        return series and all(name in labels for labels in series for name in names)

    def without_data():
        # A rate needs its counter to grow between two scrapes.
        work()
        return [query for query, legend in zip(QUERIES, LEGENDS, strict=True) if not has_data(query, legend)]

    wait_for(without_data, lambda queries: not queries, timeout=120, every=1)


def test_each_alert_is_quiet_on_a_sound_hub_and_goes_off_at_its_trouble(own):
    postgres = own(Postgres())
    # One skill may have half of the waiting calls.
    hub = own(Cluster(database_url=postgres.url, max_waiting_calls=220))
    prometheus = scrape(own, hub)
    lead = hub.client()
    worker = own(RawAgent(lead, "worker", BASICS | {"stubborn": stubborn}, concurrency=1))
    lead.call("echo")
    rules = wait_for(prometheus.rules, lambda rules: all(rule["health"] == "ok" for rule in rules))
    assert [rule["name"] for rule in rules if rule["alerts"]] == []
    untried = {rule["name"] for rule in rules}

    def goes_off(name, trouble=lambda: None):
        """Repeats `trouble` until the alert is pending or firing, and returns its summary."""

        def alerts():
            trouble()
            return next(rule["alerts"] for rule in prometheus.rules() if rule["name"] == name)

        untried.remove(name)
        return wait_for(alerts, timeout=90, every=0.5)[0]["annotations"]["summary"]

    assert "give_up in default" in goes_off("ReachCallsFailing", lambda: outcome(lead.call, "give_up"))

    for number in range(4):
        own(RawAgent(lead, f"mortal-{number}", hello=MORTAL)).kill()
    goes_off("ReachAgentsLost")

    lead.start_call("stubborn", key="stuck")
    worker.started(skill="stubborn")
    cancel(lead, "stuck")
    goes_off("ReachSlotsStuck")

    busy = own(RawAgent(lead, "busy", {"slow": stubborn}, concurrency=1))
    lead.start_call("slow", key="slow", timeout_ms=600_000)
    busy.started()
    patient_call = {"intent": "slow", "reach": {"queue_timeout_ms": 600_000}}
    for _ in range(110):
        background(lead.http.post, "/v1/calls", json=patient_call, timeout=600)
    assert "slow in default" in goes_off("ReachCallsWaiting")
    goes_off("ReachOverloaded", lambda: outcome(lead.call, "slow", queue_timeout_ms=100))

    postgres.stop()
    goes_off("ReachUnavailable", lambda: at_once(lambda _: lead.get("/v1/runs"), range(20)))
    registry = hub.processes["registry"]
    registry.kill()
    registry.start()
    assert "127.0.0.1:" in goes_off("ReachNotReady")
    assert untried == set()
