"""What is made from the protos agrees with them."""

import re
import subprocess
import sys

import agent_reach
from agent_reach.errors import from_code
from harness import ROOT

SDK = ROOT / "sdk/python"


def test_the_generated_module_is_current(tmp_path):
    subprocess.run([sys.executable, SDK / "generate.py", tmp_path], check=True)
    for name in ("_proto.py", "_proto.pyi"):
        is_current = (tmp_path / name).read_text() == (SDK / "src/agent_reach" / name).read_text()
        assert is_current, f"{name} is stale; run `python sdk/python/generate.py`"


def test_each_code_of_the_hub_has_a_class():
    codes = re.findall(r'(\w+) = "([A-Z_]+)", \w+, \d{3};', (ROOT / "crates/proto/src/error.rs").read_text())
    assert codes
    for name, code in codes:
        assert type(from_code(code, "")) is getattr(agent_reach, f"{name}Error")


def test_a_code_from_a_later_hub_is_kept():
    error = from_code("BRAND_NEW", "it broke", {"a": 1})
    assert (type(error), str(error), error.details) == (agent_reach.ReachError, "BRAND_NEW: it broke", {"a": 1})
