"""The `reach` command, pointed at one hub and team."""

import contextlib
import json
import subprocess

from harness.process import Process, binary, environment


class Reach(contextlib.ExitStack):
    """Runs `reach` in the folder `cwd`. Closing it kills whatever `start` began."""

    def __init__(self, cwd, url, team="default"):
        super().__init__()
        self.cwd, self.env = cwd, {"REACH_URL": url, "REACH_TEAM": team}

    def __call__(self, *args, code=0, stdin="", env=None, timeout=120):
        """Runs it to its end, checks the exit code, and returns the `CompletedProcess`."""
        done = subprocess.run(
            [binary("reach"), *map(str, args)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self.cwd,
            env=environment(**self.env | (env or {})),
            timeout=timeout,
        )
        assert done.returncode == code, f"exit {done.returncode}, not {code}:\n{done.stdout}{done.stderr}"
        return done

    def json(self, *args, **options):
        """What it prints with `--json`, which must be one value."""
        return json.loads(self(*args, "--json", **options).stdout)

    def start(self, *args, env=None):
        """Starts it, and returns the `Process`."""
        return self.enter_context(Process(binary("reach"), *args, cwd=self.cwd, env=self.env | (env or {})))

    def write(self, name, content):
        """Writes a file in `cwd`: text as it is, anything else as JSON. Returns its name."""
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return name
