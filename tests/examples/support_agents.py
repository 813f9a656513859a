"""Starts the programs of examples/support."""

import sys

from harness import ROOT, Process

FOLDER = ROOT / "examples/support"
# The model says its first word, and then nothing for as long as any test lasts.
STALLED = 3600


def start_agent(own, hub, folder, name, seconds_per_token=0):
    env = {"REACH_URL": hub.url, "SECONDS_PER_TOKEN": seconds_per_token}
    agent = own(Process(sys.executable, FOLDER / f"{name}.py", env=env, cwd=folder))
    agent.wait_for_output("has registered")
    return agent
