"""The commands that the manual gives an operator."""

import re

from harness import ROOT


def commands(page, heading):
    """Each shell block under a heading of a page in `docs`."""
    section = re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^##|\Z)", (ROOT / "docs" / page).read_text())[1]
    return re.findall(r"(?s)```sh\n(.*?)```", section)
