import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic import launch
from nerflab.synthetic.export_settings import ExportSettings


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"rig": "cube"}, "rig"),
        ({"train_views": 0}, "train_views"),
        ({"test_views": 10**7}, "test_views"),
        ({"resolution": (100_000, 8)}, "resolution"),
        ({"elevation_deg": (60, 10)}, "elevation_deg"),
        ({"rig": "file"}, "poses"),
        ({"collection": "Props"}, "subject"),
        ({"preset": "nerf-synthetic", "rig": "interior"}, "preset"),
    ],
)
def test_a_bad_setting_is_named(options, named):
    with pytest.raises(NerfLabError, match=named):
        ExportSettings(**options)


def test_without_bpy_a_blender_executable_is_used(monkeypatch, tmp_path):
    monkeypatch.delitem(launch.sys.modules, "bpy", raising=False)
    monkeypatch.setattr(launch.importlib.util, "find_spec", lambda name: None)
    blender = tmp_path / "my blender.exe"
    monkeypatch.setenv("NERFLAB_BLENDER", str(blender))
    with pytest.raises(NerfLabError, match="NERFLAB_BLENDER"):
        launch.bpy_command()
    blender.touch(0o755)
    command = launch.bpy_command()
    assert command[0] == str(blender) and "--disable-autoexec" in command
