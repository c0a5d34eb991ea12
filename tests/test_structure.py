"""Import directions, and what start-up may load."""

import ast
import graphlib
import os
import subprocess
import sys

import pytest
from helpers import PHOTO, ROOT

from taylorboost.__main__ import COMMANDS

PACKAGES = ("taylorboost", "detector", "tracker", "recognizer")
SHARED = {
    "compute": (),
    "storage": (),
    "boosting": ("compute",),
    "media": ("compute", "storage", "jobs.progress"),
    "vision": ("compute", "media.images", "media.pixels", "media.fonts"),
    "jobs": ("compute", "storage", "media"),
    "network": ("compute", "storage", "media.images", "vision.octaves"),
}
"""What each folder of `taylorboost` may take from the others."""
FORBIDDEN = {
    "taylorboost": ("detector", "tracker", "recognizer"),
    "taylorboost.boosting": ("cv2", "PIL", "av"),
    "detector": ("tracker", "recognizer"),
    "detector.inference": ("detector.training", "detector.annotations", "detector.batch"),
    "detector.annotations": ("detector.training", "detector.inference", "detector.batch"),
    "tracker": ("recognizer",),
    "tracker.single": (
        "tracker.multiple",
        "tracker.keyframes",
        "tracker.view",
        "detector.training",
    ),
    "tracker.multiple": (
        "tracker.view",
        "tracker.counting",
        "tracker.teaching",
        "tracker.hiding",
        "detector.training",
    ),
    "recognizer": ("detector", "tracker"),
}
JOINING = ("detector.detect",)
"""The commands that may join the layers, since hiding a video takes tracking."""


@pytest.fixture(scope="module")
def imports():
    """For each module, every module that it imports, also in functions and only for types."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
    }
    found = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, path
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                found[module] |= {name if name in files else node.module for name in names}
    return found


def taken_by(folder, imports):
    inside = (module for module in imports if f"{module}.".startswith(f"{folder}."))
    return {name for module in inside if module not in JOINING for name in imports[module]}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_run_one_way(folder, imports):
    assert not [name for name in taken_by(folder, imports) if name.startswith(FORBIDDEN[folder])]


def test_the_shared_folders_are_layers(imports):
    assert {path.parent.name for path in ROOT.glob("taylorboost/*/*.py")} == set(SHARED)
    for folder, others in SHARED.items():
        allowed = tuple(f"taylorboost.{name}" for name in (folder, *others))
        own = {n for n in taken_by(f"taylorboost.{folder}", imports) if n.startswith("taylorboost")}
        assert not [name for name in own if not name.startswith(allowed)], folder


def test_no_modules_form_a_cycle(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > len(imports)


def loaded_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("module", [module for module, _ in COMMANDS.values()])
def test_help_loads_nothing_heavy(module):
    assert not loaded_by(module, "--help") & {"cv2", "numba", "numpy"}


def test_detecting_loads_no_training(faces):
    faces.detect(PHOTO)
    heavy = {
        "detector.training",
        "taylorboost.boosting",
        "scipy.optimize",
        "sklearn",
        "matplotlib",
        "av",
        "distributed",
        "filelock",
        "natsort",
        "pillow_heif",
        "tqdm",
    }
    assert not loaded_by("detector.detect", PHOTO) & heavy


def test_kernels_are_cached_privately_where_nothing_else_is_writable(tmp_path):
    (tmp_path / "__pycache__").touch()  # files in place of folders stop even the superuser
    (tmp_path / "home").touch()
    (tmp_path / "temporary").mkdir()
    (tmp_path / "program.py").write_text(
        "from taylorboost.compute.jit import kernel\nprint(kernel(lambda x: x + 1)(2))"
    )
    places = {
        "HOME": tmp_path / "home",
        "XDG_CACHE_HOME": tmp_path / "home",
        "TMPDIR": tmp_path / "temporary",
        "NUMBA_CACHE_DIR": "",
    }
    assert (
        subprocess.check_output([sys.executable, tmp_path / "program.py"], env=os.environ | places)
        == b"3\n"
    )
    [cache] = (tmp_path / "temporary").iterdir()
    assert cache.stat().st_mode & 0o077 == 0
    assert any(cache.rglob("*.nbc"))
