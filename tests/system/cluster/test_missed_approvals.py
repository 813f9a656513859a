"""The tracker tells the routers of an approval only once, so a router that has missed it must not act on older news."""

from stored.tables import sql

from harness import RawAgent, Sides, Skill, wait_for
from system.support import asked, call_state, echo, resending
from system.tap import Tap

# The first router never gets the news of an ending, and the second never gets as far as reading the approval.
HELD = {"router": ["Follow", "TakeEndings"], "router-2": ["Ask"]}


class TappedSides(Sides):
    """Each router reaches the tracker through a `Tap`."""

    def __init__(self):
        self.taps = {}
        super().__init__()

    def _serve(self, name, address, *command, **env):
        if held := HELD.get(name):
            self.taps[name] = self.enter_context(Tap(self.urls["protocol-tracker"], held))
            env["REACH_TRACKER_URL"] = self.taps[name].url
        return super()._serve(name, address, *command, **env)


def test_a_router_that_was_frozen_during_an_approval_does_not_leave_the_call_at_its_gate(own, team):
    hub = own(TappedSides())
    here, there = hub.leads(team)
    agent = own(RawAgent(here, "w", {"deploy": Skill(echo, requires_approval="lead")}))
    here.start_call("deploy", 7, key="k")
    # The tracker has said that the request is pending. The first router will hear that when it is no longer true.
    wait_for(lambda: "Follow" in hub.taps["router"].holding)
    hub.processes["router"].freeze()

    # The second router takes the call over, and takes the news of the approval. It dies before it can start the call.
    there.respond(asked(there), "approve")
    wait_for(lambda: sql(hub.database_url, "SELECT count(*) FROM request_followers") == ["0"])
    hub.kill("router-2")

    hub.taps["router"].release("Follow")
    hub.processes["router"].thaw()
    wait_for(lambda: resending(call_state, here, "k"), lambda state: state == "succeeded")
    assert [attempt.payload for attempt in agent.attempts] == [7]
