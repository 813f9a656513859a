"""A cluster in which a test chooses the router that it talks to."""

from harness.agent import RawAgent
from harness.client import Client
from harness.hub import Cluster


class Sides(Cluster):
    """Two of each service. Each gateway knows one router alone, so a test chooses the router by the gateway."""

    def __init__(self, **settings):
        super().__init__(replicas=2, **settings)
        # The routers find each other a moment after they are ready.
        for here, there in [self.leads("warm-up"), self.leads("warm-up")[::-1]]:
            with RawAgent(there, "w", {"echo": lambda attempt: attempt.payload}):
                here.call("echo")

    def _serve(self, name, address, *command, **env):
        if name.startswith("gateway"):
            env["REACH_ROUTER_URL"] = self.urls[name.replace("gateway", "router")]
        return super()._serve(name, address, *command, **env)

    def leads(self, team):
        return [self.enter_context(Client(self.urls[name], team=team)) for name in self.replicas("gateway")]
