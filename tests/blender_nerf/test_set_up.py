"""Set-up with real venv and pip, from a folder of tiny wheels."""

import shutil
import subprocess
import zipfile

import bpy
import pytest
from nerflab.backend.core import environment
from nerflab.blender_nerf import preferences


def write_wheel(folder, name):
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_set_up_can_be_retried_and_survives_upgrades(scene, tmp_path, monkeypatch):
    def require(*names):
        text = f"[project]\ndependencies = {list(names)}\noptional-dependencies.cuda = []"
        (tmp_path / "pyproject.toml").write_text(text)
        preferences.usable_environment.cache_clear()

    def set_up():
        # It ends with the doctor, who finds that the tiny wheels are not PyTorch.
        with pytest.raises(RuntimeError, match=r"(?s)Packages are missing.*torch"):
            bpy.ops.nerflab.set_up()

    def can_import(name):
        python = preferences.backend_command()[0]
        return subprocess.run([python, "-c", f"import {name}"]).returncode == 0

    own = environment.Environment.under(tmp_path / "a folder with spaces")
    monkeypatch.setattr(environment, "PYPROJECT", tmp_path / "pyproject.toml")
    monkeypatch.setattr(preferences, "own_environment", lambda: own)
    monkeypatch.setattr(preferences.current(), "wheel_folder", str(tmp_path))
    monkeypatch.setattr(preferences.current(), "build", "cpu")
    try:
        require("first")
        with pytest.raises(RuntimeError, match=r"(?s)set up again.*first"):
            bpy.ops.nerflab.set_up()
        assert not own.is_current()
        write_wheel(tmp_path, "first")
        set_up()
        assert can_import("first")

        # A new version of the add-on needs one more package, and only that is installed.
        require("first", "second")
        with monkeypatch.context() as real_blender:
            real_blender.setattr(preferences, "_this_python_can_train", lambda: False)
            with pytest.raises(RuntimeError, match="needs more packages"):
                bpy.ops.nerflab.doctor()
        (tmp_path / "first-1.0-py3-none-any.whl").unlink()
        write_wheel(tmp_path, "second")
        set_up()
        assert not preferences.is_out_of_date()

        # A new version of Blender has taken the old Python away.
        own.python.unlink()
        (tmp_path / "venv.py").write_text("raise SystemExit('the working folder was searched')")
        monkeypatch.chdir(tmp_path)
        assert can_import("first, second")
    finally:
        preferences.usable_environment.cache_clear()


def test_another_blender_versions_environment_is_shared(scene, tmp_path, monkeypatch):
    old, new = (environment.Environment.under(tmp_path / v / "user") for v in ("4.5", "5.0"))
    environment.mark_complete(old, cuda=False)
    monkeypatch.setattr(preferences, "own_environment", lambda: new)
    monkeypatch.setattr(bpy.utils, "resource_path", lambda _: str(tmp_path / "5.0"))
    assert preferences.usable_environment.__wrapped__() == old
    shutil.rmtree(old.folder)
    assert preferences.usable_environment.__wrapped__() is None


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("580.65.06, 9.0\n", True),
        ("581.15, 6.1\n581.15, 12.0\n", True),
        ("550.54.14, 8.9\n", False),
        ("580.65.06, 6.1\n", False),
        ("NVIDIA-SMI has failed", False),
        ("", False),
    ],
)
def test_the_cuda_build_needs_a_recent_driver_and_card(listing, expected):
    assert environment.supports_cuda(listing) == expected


@pytest.mark.parametrize("system", ["Linux", "Windows"])
@pytest.mark.parametrize(("cuda", "build"), [(False, "/cpu"), (True, "/cu130")])
def test_pytorch_comes_first_in_the_chosen_build(system, cuda, build):
    _, torch, rest = environment.pip_rounds(environment.requirements(cuda), cuda, "", system)
    assert torch[-2].endswith(build) and torch[-1].startswith("torch")
    assert any(each.startswith("numba-cuda") for each in rest) == cuda


def test_macos_has_one_build():
    *_, last = environment.pip_rounds(["torch"], False, "", "Darwin")
    assert "torch" in last and "--index-url" not in last
