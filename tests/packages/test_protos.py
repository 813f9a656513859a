"""The protos need nothing but `proto/` and a stock compiler."""

import shutil
import subprocess

import pytest

from harness import ROOT


@pytest.mark.parametrize(("language", "suffix"), [("python", "_pb2.py"), ("java", ".java"), ("cpp", ".pb.h")])
def test_protoc_compiles_them_alone(tmp_path, language, suffix):
    folder = shutil.copytree(ROOT / "proto", tmp_path / "proto")
    sources = [path.relative_to(folder) for path in folder.rglob("*.proto")]
    subprocess.run(["protoc", "--fatal_warnings", f"--{language}_out={tmp_path}", *sources], cwd=folder, check=True)
    assert len(list(tmp_path.rglob(f"*{suffix}"))) >= len(sources) > 0
