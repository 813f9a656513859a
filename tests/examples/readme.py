"""Runs an example in a copy of its folder, by the commands of its README."""

import contextlib
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from harness import ROOT, Client, Process, binary, environment, wait_for


def copy(name, root):
    """Copies an example to the same place under `root`. Returns that folder, and its README's commands."""
    folder = shutil.copytree(ROOT / "examples" / name, root / "examples" / name)
    return folder, "".join(re.findall(r"(?s)```sh\n(.*?)```", (folder / "README.md").read_text())).splitlines()


def up(own, command, cwd):
    """Starts a `reach up` command on a free port. Returns its process, and a client of its hub."""
    program, *arguments = shlex.split(command)
    # The team files say `python3`, which must be the one that has the SDK.
    path = os.pathsep.join([str(Path(sys.executable).parent), environment()["PATH"]])
    process = own(Process(binary(program), *arguments, cwd=cwd, env={"REACH_LISTEN": "127.0.0.1:0", "PATH": path}))
    # Its commands have process groups of their own, which only an orderly stop reaches.
    own(contextlib.ExitStack()).callback(process.terminate)
    process.wait_for_output("is listening on")
    address = wait_for(lambda: re.search(r"is listening on (http://[\d.]+:\d+)\D", process.stderr))
    return process, own(Client(address[1]))
