"""`reach-bench` gets through its suites. What it measures is not judged here."""

import re
import subprocess

import pytest

from harness import binary, environment


@pytest.mark.timeout(900)
@pytest.mark.parametrize("store", ["embedded", "cluster"])
def test_every_measure_has_a_figure(store):
    command = [binary("reach-bench"), "--store", store, "--duration-ms", "50", "--skills", "3", "--pending", "10"]
    command += ["--nodes", "20", "--agents", "20"]
    heading, *measures = subprocess.check_output(command, env=environment(), text=True).splitlines()
    assert (heading.split(":")[0], len(measures)) == (store, 19)
    assert [line for line in measures if not re.search(r"\d (ms|s|MB)\b", line)] == []
