"""The environment of a process that has names or a clock of its own. `shim.c` does the work."""

import subprocess
from pathlib import Path


class Shim:
    def __init__(self, folder):
        self._names, library = folder / "names", folder / "shim.so"
        self._names.mkdir()
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        self.env = {"LD_PRELOAD": library, "SHIM_NAMES": self._names}

    def point(self, name, *addresses):
        """From now on, `name` has these addresses."""
        draft = self._names / "draft"
        draft.write_text("\n".join(addresses))
        draft.replace(self._names / name)

    def skewed(self, seconds, zone):
        return self.env | {"SHIM_CLOCK_SECONDS": seconds, "TZ": zone}
