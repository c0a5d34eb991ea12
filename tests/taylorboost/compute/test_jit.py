"""What we rely on in numba's private parts. A new numba must pass this before its cap is raised."""

import ast
import subprocess
import sys

import numba
import numpy as np
import pytest
from helpers import ROOT

from taylorboost.compute.jit import kernel

PROGRAM = """
import sys
from part import part
from taylorboost.compute import jit

compiled = []
jit.on_compile.append(lambda: compiled.append(1))

@jit.kernel
def whole(x):
    return part(x) + 1

print((whole(2), len(compiled), "numba.np.linalg" in sys.modules))
"""
PART = "from taylorboost.compute.jit import inlined\n@inlined\ndef part(x): return x * {}\n"


def test_the_cache_loads_without_the_compiler_and_notices_inlined_code(tmp_path):
    def result():
        output = subprocess.check_output([sys.executable, "-B", tmp_path / "program.py"], text=True)
        return ast.literal_eval(output)

    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "part.py").write_text(PART.format(10))
    assert [result(), result()] == [(21, 1, True), (21, 0, False)]
    (tmp_path / "part.py").write_text(PART.format(20))
    assert result() == (41, 1, True)


def test_a_kernel_cannot_allocate():
    with pytest.raises((numba.NumbaError, RuntimeError), match="NRT"):
        kernel(lambda count: np.zeros(count))(3)


def private_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module != "__future__":
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if "._" in name or name.startswith("numba.core"))


def test_no_other_file_imports_private_parts():
    packages = ("taylorboost", "detector", "tracker", "recognizer")
    files = (path for package in packages for path in (ROOT / package).rglob("*.py"))
    users = {path.name for path in files if any(private_imports(path))}
    assert users == {"jit.py", "simd.py", "dots.py"}
