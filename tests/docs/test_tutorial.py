"""The tutorial gives what it shows. Its blocks have the form that `test_examples` describes.

Unlike the other pages, it kills the hub and starts it again, so its hub needs an address that stays the same.
It names the jobs to kill by their programs, as in `%reach`.
"""

import json
import re
import shlex

from docs.test_examples import Terminal

from harness import ROOT, Process, reserved_address, wait_for

PAGE = (ROOT / "docs/tutorial.md").read_text()


def commands():
    """Each command of the page, with what it is shown to print."""
    session = "".join(re.findall(r"(?s)```console\n(.*?)```", PAGE))
    return [example.partition("\n")[::2] for example in re.split(r"(?m)^\$ ", session)[1:]]


def start(terminal, command):
    """Returns once the hub is ready, or the agent has registered."""
    process = terminal.own(Process(*shlex.split(command), cwd=terminal.folder, env=terminal.env))
    terminal.jobs.append(process)
    if command == "reach dev":
        process.wait_for_output("is listening on")
        wait_for(lambda: terminal.lead.http.get("/readyz").is_success)
    else:
        process.wait_for_output("has registered")


def check(terminal, command, shown):
    done = terminal.run(command)
    report = f"$ {command}\n{done.stdout}{done.stderr}"
    assert done.returncode == 0, report
    if shown.startswith("{"):
        assert terminal.fits(json.loads(shown), json.loads(done.stdout)), report
    elif shown:
        assert done.stdout == shown, report


def test_the_loop_of_the_tutorial_outlives_its_agent_and_its_hub(own, tmp_path):
    name, program = re.search(r"(?s)`(\w+\.py)`:\n\n```python\n(.*?)```", PAGE).groups()
    (tmp_path / name).write_text(program)
    terminal = Terminal(own, tmp_path)
    address = own(reserved_address())
    terminal.env["REACH_LISTEN"] = address
    terminal.use(f"http://{address}")

    for command, shown in commands():
        if command.endswith(" &"):
            start(terminal, command.removesuffix(" &"))
        elif command.startswith("kill -9 "):
            for job in terminal.jobs:
                if f"%{job.command[0]}" in command.split():
                    job.kill()
        else:
            check(terminal, command, shown)

    # The first hub and agent are dead, so it is the second pair that has finished the call.
    assert [job.running for job in terminal.jobs] == [False, False, True, True]
