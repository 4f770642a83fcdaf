"""setup.py with a stand-in for Apple's compiler, which fails for some architectures."""

import os
import platform
import subprocess
import sys

import pytest
from support import ROOT

pytest.importorskip("setuptools")
pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="a Mac adds flags of its own")

OWN = platform.machine()
#: Writes the architectures into its output. Those given last replace the defaults, as on a Mac.
COMPILER = """#!/bin/sh
while [ $# -gt 0 ]; do
    case $1 in -arch) last=$2 ;; -o) out=$2 ;; esac
    shift
done
case " $BROKEN " in *" $last "*) exit 1 ;; esac
echo "$last" >"$out"
"""


@pytest.mark.parametrize(
    ("broken", "built", "said"),
    [
        ("other", [OWN], f"did not build for other, so it holds {OWN} alone"),
        (f"other {OWN}", [], "failed"),
    ],
)
def test_a_build_that_loses_an_architecture_keeps_its_own_and_says_so(
    tmp_path, broken, built, said
):
    compiler = tmp_path / "cc"
    compiler.write_text(COMPILER)
    compiler.chmod(0o755)
    flags = {"CC": str(compiler), "LDSHARED": str(compiler), "CFLAGS": f"-arch {OWN} -arch other"}
    folders = ["--build-lib", tmp_path / "lib", "--build-temp", tmp_path / "temp"]
    done = subprocess.run(
        [sys.executable, "setup.py", "build_ext", *folders],
        cwd=ROOT,
        env=os.environ | flags | {"BROKEN": broken},
        capture_output=True,
        text=True,
        check=True,
    )
    assert said in done.stderr
    assert [path.read_text().strip() for path in tmp_path.glob("lib/gram_mlx/_native*")] == built
