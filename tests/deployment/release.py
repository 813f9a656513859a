"""The first release: its sources, from git, and its programs."""

import os
import subprocess
from pathlib import Path

from harness import ROOT

RELEASE = "abe559a"


def unpack(folder, *paths):
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, *paths], cwd=ROOT)
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive, check=True)


def programs():
    """The folder of its programs: `REACH_RELEASED_BIN_DIR`, or else a build that is kept under `target`."""
    if given := os.environ.get("REACH_RELEASED_BIN_DIR"):
        return Path(given).resolve()
    source = ROOT / "target" / f"release-{RELEASE}"
    # The files get the commit's time, so unpacking them again rebuilds nothing.
    unpack(source)
    subprocess.run(["cargo", "build", "--locked", "--bins", "--target-dir", "target"], cwd=source, check=True)
    return source / "target/debug"
