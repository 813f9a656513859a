"""The `curl` examples of docs/http.md give the answers that it shows."""

import json
import re
import subprocess

from examples.readme import copy, up

from harness import ROOT, wait_for


def fits(shown, answer, ids):
    """Whether `answer` has all that is shown. A placeholder such as `RUN_ID` fits any id, which goes into `ids`."""
    if isinstance(shown, dict):
        return all(key in answer and fits(value, answer[key], ids) for key, value in shown.items())
    if isinstance(shown, list):
        return len(shown) == len(answer) and all(fits(*pair, ids) for pair in zip(shown, answer, strict=True))
    if str(shown).endswith("_ID"):
        return ids.setdefault(shown, answer) == answer
    return shown == answer


def test_the_examples_run_in_order(own, tmp_path):
    page = (ROOT / "docs/http.md").read_text()
    copy("research-brief", tmp_path)
    _, lead = up(own, re.search("`(reach up .*?)`", page)[1], tmp_path)
    wait_for(lambda: lead.get("/v1/agents")["agents"], lambda agents: len(agents) == 2)
    examples = re.findall(r"(?m)^\$ (.*)\n(.*)$", page)
    assert len(examples) == page.count("curl ")
    ids = {"127.0.0.1:8080": lead.url}
    for command, shown in examples:
        typed = re.sub("|".join(ids), lambda found: ids[found[0]], command)
        answer = subprocess.check_output(typed, shell=True, cwd=tmp_path, text=True, timeout=60)
        if shown.startswith("{"):
            assert fits(json.loads(shown), json.loads(answer), ids), f"{typed}\n{answer}"
        else:
            assert re.search("(?m)^id: .*", answer)[0] == shown
