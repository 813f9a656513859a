"""examples/nightly does what its README says."""

import re
import shlex
from datetime import datetime
from zoneinfo import ZoneInfo

from examples.readme import copy, up

from harness import Reach, wait_for
from system.support import names_all, node_when, states


def test_a_report_is_published_or_shelved_and_a_failure_leaves_an_alert(own, tmp_path):
    folder, (start, *commands) = copy("nightly", tmp_path)
    graphs, run, requests, approve, watch, fail = commands
    readme = (folder / "README.md").read_text()
    report = re.search(r"(?s)```text\n(# Sales.*?)\n```", readme)[1]
    _, lead = up(own, start, folder)
    wait_for(lambda: lead.get("/v1/agents")["agents"])
    reach = own(Reach(folder, lead.url))

    def typed(command, **options):
        return reach(*shlex.split(command)[1:], **options).stdout

    def decide(answer):
        # The request is found by its run, since the schedule starts another if the test runs at two in the night.
        run_id = typed(run).strip()
        req_id = node_when(lead, run_id, "sign_off", lambda node: node["req_id"])["req_id"]
        assert req_id in typed(requests)
        typed(answer.replace("REQ_ID", req_id))
        names_all(typed(watch.replace("RUN_ID", run_id)), *report.splitlines())
        return lead.get_run(run_id)

    names_all(typed(graphs), "total_sales", "0 2 * * * in Europe/Oslo")
    times = [
        datetime.fromisoformat(time.replace("Z", "+00:00")) for time in lead.get("/v1/graphs/nightly")["next_times"]
    ]
    # One night in a year has no two o'clock.
    assert [time.astimezone(ZoneInfo("Europe/Oslo")).hour for time in times].count(2) >= 4

    approved = decide(approve)
    assert approved["output"] == {"report": report, "published": True}
    assert (folder / "out/report.md").read_text() == f"{report}\n"
    children = lead.get("/v1/runs", graph_name="total_sales")["runs"]
    [child] = [child for child in children if child["trace_id"] == approved["trace_id"]]
    assert lead.get_run(child["run_id"])["nodes"]["read"]["items_failed"] == 1

    rejected = decide(re.search("`(reach requests reject .*?)`", readme)[1])
    assert (rejected["output"]["published"], states(rejected)["publish"]) == (False, "SKIPPED")
    assert (folder / "out/draft.md").read_text() == f"{report}\n\nwait for the airport\n"

    typed(fail, code=1)
    [failed] = lead.get("/v1/runs", graph_name="nightly", state="FAILED")["runs"]
    assert lead.call_ended(f"{failed['run_id']}:failure-0.on_failure")["state"] == "succeeded"
    [alert] = folder.glob("out/alert-*")
    assert alert.name == f"alert-{failed['run_id']}.txt"
    names_all(alert.read_text(), "of nightly is FAILED", "line 3 of sales/airport.csv", "sales/mall.csv is missing")
