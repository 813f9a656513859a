"""A cluster of the first release is upgraded under load, by the steps of docs/backup.md and CHANGELOG.md."""

import signal
import subprocess
from pathlib import Path

import pytest
from deployment import release
from deployment.load import start_load
from deployment.manual import commands
from identity.tokens import SECRET

from harness import Cluster, RawAgent, background, binary, environment, new_database
from system.support import BASICS, approval, asked, node, resending

# The time is for a first build of the release.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

BACK_UP, RESTORE = commands("backup.md", "PostgreSQL")


class ReleasedCluster(Cluster):
    """Two of each service of the first release, with tokens."""

    def __init__(self):
        self.released = release.programs()
        super().__init__(replicas=2, auth_secret=SECRET)

    def token(self, name, role):
        command = [self.released / "reach", "token", "create", "--name", name, "--role", role]
        return subprocess.check_output(command, text=True, env=environment(**self.env)).strip()

    def stop(self):
        """Sends SIGTERM to every service at once, as scaling to zero does."""
        for process in self.processes.values():
            process.signal(signal.SIGTERM)
        exits = {name: process.wait(timeout=120) for name, process in self.processes.items()}
        assert exits == dict.fromkeys(self.processes, 0)

    def install(self, folder):
        """Makes the next start use the programs of `folder`."""
        for process in self.processes.values():
            process.command[0] = str(folder / Path(process.command[0]).name)

    def shell(self, script):
        subprocess.run(script, shell=True, check=True, cwd=self.folder, env=environment(**self.env))

    def _serve(self, name, address, program, **env):
        return super()._serve(name, address, self.released / Path(program).name, **env)


def upgrade(hub):
    hub.stop()
    hub.shell(BACK_UP)
    hub.install(Path(binary("reach")).parent)
    hub.start()


def test_old_agents_and_their_tokens_work_through_it_and_nothing_is_lost_or_doubled(own, tmp_path):
    hub = own(ReleasedCluster())
    lead = hub.client(token=hub.token("lead", "operator"))
    release.unpack(tmp_path, "sdk/python")
    old_sdk = {"PYTHONPATH": tmp_path / "sdk/python/src"}
    loads = [
        start_load(own, hub, name, transport, REACH_TOKEN=hub.token(name, "agent"), **old_sdk)
        for name, transport in [("by_grpc", "grpc"), ("by_http", "http+ws")]
    ]
    worker = own(RawAgent(hub.client(token=hub.token("worker", "agent")), "worker", BASICS))
    background(lead.call, "hold", 7, key="held", timeout_ms=600_000)
    attempt = worker.started()
    waiting_run = lead.submit([approval("ok"), node("after", "ok")])
    request = asked(lead)

    upgrade(hub)

    attempt.release()
    held = resending(lead.call, "hold", 7, key="held")
    assert (held["result"], held["attempts"]) == (7, 1)
    resending(lead.respond, request, "approve")
    assert resending(lead.ended, waiting_run)["state"] == "SUCCEEDED"
    assert len(worker.attempts) == 2
    # The hub is upgraded before the SDKs.
    loads.append(start_load(own, hub, "new_sdk", "grpc", REACH_TOKEN=hub.token("new_sdk", "agent")))
    for load in loads:
        load.goes_on()
        load.is_stored_once(lead)


def test_going_back_takes_the_backup(own):
    empty_database = own(new_database())
    hub = own(ReleasedCluster())
    lead = hub.client(token=hub.token("lead", "operator"))
    waiting_run = lead.submit([approval("ok")])
    request = asked(lead)
    upgrade(hub)

    hub.stop()
    hub.install(hub.released)
    router = hub.processes["router"]
    router.start()
    assert (router.wait(), "use a newer Reach" in router.stderr) == (1, True)

    for env in [hub.env, *(process.env for process in hub.processes.values())]:
        env["DATABASE_URL"] = empty_database
    hub.shell(RESTORE)
    hub.start()
    resending(lead.respond, request, "approve")
    assert resending(lead.ended, waiting_run)["state"] == "SUCCEEDED"
