"""By the commands of `docs/backup.md`, a hub goes back to a backup while its agents work on."""

import re
import subprocess

import pytest
from stored.tables import empty

from harness import ROOT, Cluster, Embedded, Skill, background, binary, environment, wait_for
from system.support import BASICS, approval, asked, call_state, echo, node, pluck, resending

PACK, UNPACK, DUMP, LOAD = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/backup.md").read_text())


def shell(hub, commands, **env):
    subprocess.run(["sh", "-ec", commands], cwd=hub.folder, env=environment(**env), check=True)


class Folder(Embedded):
    def _launch(self):
        command = [binary("reach"), "dev", "--data-dir", self.folder / ".reach"]
        return self._serve("dev", self._reserve_address(), *command)

    def back_up(self):
        assert self.processes["dev"].terminate() == 0
        shell(self, PACK)
        self.start()

    def restore(self):
        shell(self, UNPACK)


class Database(Cluster):
    def back_up(self):
        shell(self, DUMP, DATABASE_URL=self.database_url)

    def restore(self):
        empty(self)
        shell(self, LOAD, DATABASE_URL=self.database_url)


@pytest.fixture(params=[Folder, Database], ids=["sqlite", "postgres"])
def hub(request, own):
    return own(request.param())


def go_back(hub, *agents):
    """Restores the backup, and waits until each agent is back or has been told to stop."""
    hub.kill()
    hub.restore()
    before = [len(agent.welcomes) for agent in agents]
    hub.start()
    wait_for(lambda: all(len(agent.welcomes) > n or agent.stop for agent, n in zip(agents, before, strict=True)))


def test_what_came_after_the_backup_is_forgotten_and_its_work_is_done_again(hub, lead, join):
    worker = join("w", BASICS | {"once": Skill(echo, delivery="at_most_once")})
    lead.call("once", 1, key="before")
    run_id = lead.submit([approval("ok"), node("after", "ok")])
    request = asked(lead)
    open_call = background(resending, lead.call, "hold", 2, key="open")
    held = worker.started(skill="hold")
    lead.send("w", "old")
    hub.back_up()

    held.release()
    open_call.result(30)
    resending(lead.call, "once", 3, key="after")
    resending(lead.respond, request, "approve")
    lead.ended(run_id)
    worker.client.post("/v1/inbox/ack", ids=pluck(worker.client.inbox(), "id"))
    lead.send("w", "new")
    background(lead.call, "hold", key="unknown")
    unknown = worker.started(2, "hold")
    go_back(hub, worker)

    assert resending(lead.call, "once", 1, key="before")["deduplicated"]
    assert not lead.call("once", 3, key="after")["deduplicated"]
    assert pluck([attempt.frame for attempt in worker.ran("once")], "idempotency_key") == ["before", "after", "after"]
    wait_for(unknown.cancelled.is_set)
    assert call_state(lead, "unknown") is None
    assert pluck(worker.client.inbox(), "content") == ["old"]

    again = worker.started(3, "hold")
    again.release()
    assert (again.key, again.number, lead.call("hold", 2, key="open")["result"]) == ("open", 1, 2)

    assert asked(lead)["req_id"] == request["req_id"]
    lead.respond(request, "approve")
    assert lead.ended(run_id)["state"] == "SUCCEEDED"
    first, second = worker.ran("echo")
    assert first.key == second.key


def test_agents_that_started_after_the_backup_work_on(hub, lead, join):
    join("restarted", BASICS).leave()
    hub.back_up()
    agents = [join(name, BASICS) for name in ["restarted", "new"]]
    go_back(hub, *agents)
    assert [agent.stop for agent in agents] == [None, None]
    assert [resending(lead.call, "echo", to=agent.id)["agent_id"] for agent in agents] == ["restarted", "new"]
