"""Cards whose skills are commands, and `reach agent` serving them."""

import subprocess

from harness import wait_for

# Marks its start with its process id, works until the file `go` exists, and returns its payload.
HELD = ["sh", "-c", "echo $$ > pid.new; mv pid.new pid; until [ -e go ]; do sleep 0.02; done; cat"]


def card(agent_id="worker", **commands):
    """A command is a list, or a line for the shell."""
    skills = [
        {"name": name, "command": ["sh", "-c", command] if isinstance(command, str) else command}
        for name, command in commands.items()
    ]
    return {"agent_id": agent_id, "skills": skills}


def serve(reach, lead, served, path="card.json"):
    """Starts `reach agent`, and returns its `Process` once it has joined."""

    def online():
        assert process.running, process.stderr
        return {agent["epoch"] for agent in lead.get("/v1/agents")["agents"] if agent["agent_id"] == served["agent_id"]}

    process = reach.start("agent", reach.write(path, served))
    wait_for(online)
    return process


def pid_in(path):
    """Waits until a command has written its process id."""
    wait_for(path.exists)
    return int(path.read_text())


def is_alive(pid):
    # An orphan that has ended stays listed, as a zombie, until the first process of the machine collects it.
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
