"""Runs the examples of docs/python.md. One whose first line names a file is written to it, and is served if needed."""

import re
import sys

import pytest

from harness import ROOT, Process

# The language and the text of each block of code.
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)


def named_files():
    """The text of each block whose first line names a file, by that name."""
    files = {}
    for _, text in BLOCKS:
        first_line = re.match(r"# (\S+)\n", text)
        if first_line:
            files[first_line[1]] = text
    return files


FILES = named_files()
# Each program, with the block after it, which shows what it prints.
EXAMPLES = [
    (text, BLOCKS[index + 1])
    for index, (language, text) in enumerate(BLOCKS)
    if language == "python" and text not in FILES.values()
]


@pytest.mark.parametrize(("program", "following"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_prints_what_the_manual_says(env, own, tmp_path, program, following):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
        skill_names = re.findall(r"^def (\w+)", text, re.MULTILINE)
        if any(skill_name in program for skill_name in skill_names):
            own(Process(sys.executable, name, env=env, cwd=tmp_path)).wait_for_output("has registered")
    process = own(Process(sys.executable, "-c", program, env=env, cwd=tmp_path))
    assert (process.wait(), ("text", process.stdout)) == (0, following)
