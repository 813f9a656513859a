"""Steady work for a hub that is being changed, and the checks that none of it is lost or doubled."""

import json
import re
import sys
from pathlib import Path

from harness import Process, wait_for
from system.support import pages, pluck

PROGRAM = Path(__file__).with_name("load_agent.py")
# The jobs that an SDK sees through an outage.
RESENT_JOBS = ["call", "run", "message", "look"]
PATIENCE = 300


class Load:
    """The `load_agent.py` whose agent id is `name`. `read_output` gives the end of what it has printed."""

    def __init__(self, name, read_output):
        self.name = name
        self._read_output = read_output

    def done(self):
        """How often each job has ended. Checks that none has failed, and that no handler has started twice."""
        lines = wait_for(lambda: re.findall(r"(?m)^\{.*\}$", self._read_output()), timeout=PATIENCE, every=2)
        report = json.loads(lines[-1])
        assert (report["failures"], report["repeated"]) == ([], []), report
        return report["done"]

    def goes_on(self):
        """Waits until what is under way has ended, and each job has been done again since."""
        before = self.done()
        wait_for(self.done, lambda done: all(done[job] > before[job] + 1 for job in done), timeout=PATIENCE, every=2)

    def is_stored_once(self, client):
        """Checks that the hub has each call and run whose outcome the load was told, and no other beside it."""
        done = self.done()
        calls = {call["idempotency_key"]: call for call in client.calls(skill=f"{self.name}_work")}
        for n in range(done["call"]):
            call = calls[f"{self.name}-{n}"]
            assert (call["state"], call["attempts"]) == ("succeeded", 1), call

        runs = [run for page in pages(client, "/v1/runs", "runs", graph_name=self.name) for run in page]
        oldest_first = pluck(runs, "run_id")[::-1]
        outputs = [client.get_run(run_id)["nodes"]["c"]["output"] for run_id in oldest_first[: done["run"]]]
        assert outputs == [{"n": n} for n in range(done["run"])], outputs


def start_load(own, hub, name, transport, **env):
    """Starts the load as a process, and returns once it works."""
    env |= {"REACH_URL": hub.url, "REACH_AGENT_ID": name}
    process = own(Process(sys.executable, PROGRAM, transport, *RESENT_JOBS, env=env))

    def read_output():
        assert process.running, process.stderr
        return process.stdout

    load = Load(name, read_output)
    load.goes_on()
    return load
