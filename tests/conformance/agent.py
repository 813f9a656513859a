"""The conformance agent of each SDK, as a process that a test starts and watches."""

import json
import sys
import uuid

from harness import ROOT, Process, background, binary, wait_for

PROGRAMS = {
    "python": lambda: [sys.executable, ROOT / "sdk/python/tests/conformance_agent.py"],
    "node": lambda: ["node", ROOT / "sdk/node/test/conformance-agent.mjs"],
    "rust": lambda: [binary("examples/conformance-agent")],
}
KINDS = [(sdk, transport) for sdk in PROGRAMS for transport in ("grpc", "http+ws")]


def launch(program, folder, config, **env):
    """Starts a conformance agent on a `reach.yaml` that holds the text `config`."""
    folder.mkdir(exist_ok=True)
    (folder / "reach.yaml").write_bytes(config.encode())
    return Process(*program, folder / "reach.yaml", env=env)


class Agent:
    """An agent in the team of the client `lead`. `agent` holds further keys of that section of its `reach.yaml`.

    `files` are in its folder from the start.
    """

    def __init__(
        self, kind, lead, folder, *, id="subject", url=None, env=None, sections=None, program=None, files=(), **agent
    ):
        (self.sdk, self.transport), self.lead, self.id = kind, lead, id
        self.folder = folder / uuid.uuid4().hex
        self.folder.mkdir()
        for name in files:
            self.release(name)
        config = {"agent": {"id": id, "registry_url": url or lead.url, **agent}, "protocol": {}} | (sections or {})
        config["protocol"] = config["protocol"] | {"transport": self.transport}
        program = program or PROGRAMS[self.sdk]()
        self.process = launch(program, self.folder, json.dumps(config), REACH_TEAM=lead.team, **env or {})

    def connected(self):
        self.process.wait_for_output('"connected"')
        return self

    def events(self, event=None, **fields):
        """The whole lines that it has printed, of one kind and with these fields."""
        wanted = fields | ({"event": event} if event else {})
        lines = map(json.loads, self.process.stdout.split("\n")[:-1])
        return [line for line in lines if wanted.items() <= line.items()]

    def wait_for(self, event, count=1, **fields):
        """Waits until it has printed `count` such events, and returns the last of those."""
        return wait_for(lambda: self.events(event, **fields), lambda found: len(found) >= count)[count - 1]

    def steps(self):
        """The names of the steps whose code it has started."""
        return [event["name"] for event in self.events("step")]

    def call(self, intent, payload=None, **options):
        return self.lead.call(intent, payload, to=self.id, **options)

    def use(self, op, **fields):
        """Has it do one operation with its SDK's client."""
        return self.call("client", {"op": op, **fields}, retry_policy={"max_retries": 0})["result"]

    def hold(self, key, **payload):
        """Calls `hold` under `key`. Returns the call's `Future` once the handler works."""
        call = background(self.call, "hold", {"until": key, **payload}, key=key)
        self.wait_for("start", key=key)
        return call

    def release(self, key):
        (self.folder / key).touch()

    def finishes_once(self, key, call):
        """Releases what `hold` began, and checks that its one attempt gave the result."""
        self.release(key)
        answer = call.result(30)
        assert (answer["result"], answer["attempts"]) == ({"agent": self.id}, 1)
        assert len(self.events("start", key=key)) == 1

    def serves(self):
        """Checks that it answers a call. By then it has also read every frame that the hub sent before."""
        assert self.call("echo", {"still": "here"})["result"] == {"still": "here"}

    def gives_up(self, *words):
        """Checks that it exits with an error that has these words."""
        assert self.process.wait() == 1
        assert all(word in self.process.stderr for word in words), self.process.stderr

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close()
