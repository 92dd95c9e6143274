"""Real preferences and real renders. Only the listing of devices is a stand-in."""

import json
import random
from pathlib import Path

import bpy
import pytest
from nerflab.backend.core.errors import CancelledError, NerfLabError
from nerflab.backend.core.monitor import SILENT, Monitor
from nerflab.synthetic.blender import fingerprint
from nerflab.synthetic.blender.cycles_preferences import adopt, live_preferences, saved_preferences
from nerflab.synthetic.blender.loading import survey_scene
from nerflab.synthetic.blender.probes import estimate_open
from nerflab.synthetic.blender.render_device import select_device
from nerflab.synthetic.launch import export_file
from nerflab.synthetic.pending_export import announce
from nerflab.synthetic.record import settings_for
from nerflab.synthetic.userpref import read_addon_preferences

import _cycles  # isort: skip (bpy registers it)

pytestmark = pytest.mark.skipif(
    not all(_cycles.get_device_types()[:2]), reason="this build has no CUDA or OptiX backend"
)
BIG, SMALL = "Große Karte", "Small card"


class Notes(Monitor):
    def __init__(self, stop_at=None):
        self.notes, self.stop_at = [], stop_at

    def note(self, message):
        self.notes.append(message)

    def progress(self, stage, done, total, **details):
        self.stop_requested = done == self.stop_at


def own():
    return bpy.context.preferences.addons["cycles"].preferences


def choose(backend, ticks, save=False):
    """As a user does under Cycles Render Devices."""
    own().compute_device_type = backend
    own().devices.clear()
    for name, use in ticks.items():
        entry = own().devices.add()
        entry.name, entry.use, entry.type = name, use, "CPU" if name == "CPU" else backend
        entry.id = name if name == "CPU" else f"{backend}_{name}"
    if save:
        bpy.ops.wm.save_userpref()
        adopt({})


def in_use():
    """What Cycles reads when a render starts."""
    backend = own().compute_device_type
    ticked = {each.name for each in own().devices if each.use and each.type in (backend, "CPU")}
    return bpy.context.scene.cycles.device, backend, ticked


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    folder = tmp_path / "blender/{}.{}".format(*bpy.app.version)
    (folder / "config").mkdir(parents=True)
    monkeypatch.setenv("BLENDER_USER_RESOURCES", str(folder))
    adopt({})
    yield folder
    adopt({})


@pytest.fixture
def cards(monkeypatch):
    """The names of the NVIDIA cards that this machine seems to have."""
    names, (cpu,) = [BIG, SMALL], _cycles.available_devices("CPU")

    def listing(backend):
        present = names if backend in ("CUDA", "OPTIX") else []
        gpus = [(name, backend, f"{backend}_{name}", *[True] * len(cpu[3:])) for name in present]
        return (*gpus, ("CPU", *cpu[1:]))

    monkeypatch.setattr(_cycles, "available_devices", listing)
    return names


@pytest.fixture
def failing_gpu(shop, cards):
    """Cycles really fails whenever it is set to a GPU: it is sent to a backend with no device."""

    @bpy.app.handlers.persistent
    def redirect(scene, *_):
        _cycles.set_device_override("METAL" if scene.cycles.device == "GPU" else "CPU")

    bpy.app.handlers.render_init.append(redirect)
    yield
    bpy.app.handlers.render_init.remove(redirect)
    _cycles.set_device_override("CPU")


@pytest.mark.parametrize(
    ("wanted", "backend", "ticks", "expected"),
    [
        ("auto", "CUDA", {BIG: False, SMALL: True}, ("GPU", "CUDA", {SMALL})),
        ("auto", "OPTIX", {BIG: True, SMALL: False, "CPU": True}, ("GPU", "OPTIX", {BIG, "CPU"})),
        ("auto", "OPTIX", {BIG: False, SMALL: False}, ("CPU", "NONE", set())),
        ("auto", "NONE", {}, ("CPU", "NONE", set())),
        ("cpu", "OPTIX", {BIG: True}, ("CPU", "NONE", set())),
        ("gpu", "NONE", {}, ("GPU", "OPTIX", {BIG, SMALL})),
        ("gpu", "CUDA", {BIG: True, SMALL: False}, ("GPU", "CUDA", {BIG})),
        ("gpu", "CUDA", {BIG: False, SMALL: False}, ("GPU", "CUDA", {BIG, SMALL})),
        ("cuda", "OPTIX", {BIG: True, SMALL: False}, ("GPU", "CUDA", {BIG, SMALL})),
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_preferences_and_the_setting_choose(shop, cards, wanted, backend, ticks, expected, saved):
    shop.scene.cycles.device = "GPU" if expected[0] == "CPU" else "CPU"
    choose(backend, ticks, saved)
    sent = None if saved else json.loads(json.dumps(live_preferences()))
    adopt({})
    device = select_device(shop.scene, wanted, sent)
    assert in_use() == expected and set(device.names) == expected[2]
    assert all(name in device.notes[-1] for name in expected[2] or ["the CPU"])


@pytest.mark.parametrize("saved", [False, True])
def test_the_backends_options_arrive_too(saved):
    own().peer_memory, own().use_oneapirt, own().kernel_optimization_level = True, False, "OFF"
    choose("CUDA", {BIG: True}, saved)
    adopt(saved_preferences() if saved else live_preferences())
    assert own().peer_memory and not own().use_oneapirt
    assert (own().kernel_optimization_level, own().metalrt) == ("OFF", "AUTO")


def test_without_saved_preferences_the_scene_may_ask_for_a_gpu(shop, cards):
    for asked, backend in (("CPU", "CPU"), ("GPU", "OPTIX")):
        shop.scene.cycles.device = asked
        assert survey_scene(str(shop.save()))["gpu"] == (asked == "GPU")
        assert select_device(shop.scene, "auto", None).backend == backend
    choose("NONE", {}, save=True)
    assert not survey_scene(str(shop.save()))["gpu"]


def test_an_absent_card_is_named(shop, cards):
    choose("OPTIX", {BIG: True, SMALL: True}, save=True)
    cards.remove(BIG)
    device = select_device(shop.scene, "auto", None)
    assert device.names == [SMALL] and BIG in device.notes[0] and "absent" in device.notes[0]
    cards.clear()
    device = select_device(shop.scene, "auto", None)
    assert in_use()[0] == "CPU" and "the CPU. No GPU for OptiX" in device.notes[-1]
    from_a_mac = select_device(shop.scene, "auto", {"compute_device_type": 5})
    assert "the CPU. No GPU for Metal" in from_a_mac.notes[-1]
    shop.add("cube")
    for wanted in ("gpu", "optix", "metal"):
        with pytest.raises(NerfLabError, match="finds no GPU"):
            shop.export(shop.folder / "out", device=wanted)
    assert not (shop.folder / "out").exists()


def test_the_bpy_module_takes_the_newest_blenders_preferences_if_it_has_none(user_folder):
    file = user_folder / "config/userpref.blend"
    for version, card in (("4.9", SMALL), ("4.10", BIG)):
        choose("CUDA", {card: True}, save=True)
        (user_folder.parent / version / "config").mkdir(parents=True)
        file.rename(user_folder.parent / version / "config" / file.name)
    assert saved_preferences()["devices"][0]["name"] == BIG
    choose("CUDA", {SMALL: True}, save=True)
    assert saved_preferences()["devices"][0]["name"] == SMALL


def test_damaged_preferences_are_reported_and_stop_nothing(shop, user_folder):
    choose("CUDA", {BIG: True}, save=True)
    file = user_folder / "config/userpref.blend"
    whole, chance = file.read_bytes(), random.Random(0)
    for damaged in (
        b"",
        b"not a blend",
        *(whole[: chance.randrange(len(whole) - 99)] for _ in "123"),
    ):
        file.write_bytes(damaged)
        with pytest.raises(NerfLabError, match="Cannot read"):
            read_addon_preferences(file, "cycles")
    device = select_device(shop.scene, "auto", None)
    assert device.backend == "CPU" and "Cannot read" in device.notes[0]


def test_the_command_reads_saved_preferences_without_running_or_changing_them(shop, user_folder):
    addons, ran = user_folder / "scripts/addons", shop.folder / "ran"
    addons.mkdir(parents=True)
    (addons / "mine.py").write_text(f"open({str(ran)!r}, 'w').close()\nbl_info = {{'name': 'M'}}")
    enabled = bpy.context.preferences.addons.new()
    enabled.module = "mine"
    choose("OPTIX", {"A card that was sold": True}, save=True)
    bpy.context.preferences.addons.remove(enabled)
    shop.add("cube", glow=(1, 0, 0))
    scene, heard = shop.save(), Notes()
    before = shop.files(user_folder / "config")
    exported = shop.read(export_file(scene, shop.folder / "out", shop.options(), heard))
    assert "A card that was sold" in exported.notes
    assert set(exported.result["device"]["notes"]) <= set(heard.notes)
    assert exported.image()[12, 12].tolist() == [255, 0, 0, 255]
    assert not ran.exists() and shop.files(user_folder / "config") == before


def test_a_failed_gpu_render_is_done_again_on_the_cpu(shop, failing_gpu):
    shop.add("cube", glow=(1, 0, 0))
    shop.save()
    choose("OPTIX", {BIG: True, SMALL: False}, save=True)
    heard = Notes()
    exported = shop.export(monitor=heard)
    assert f"{BIG} (OptiX) could not render train/train_0000: Found no" in heard.notes[-1]
    assert heard.notes[-1] in exported.notes and exported.result["device"]["backend"] == "CPU"
    on_cpu = shop.reopen().export(device="cpu")
    assert shop.files(exported.folder) == shop.files(on_cpu.folder)
    shop.reopen()
    estimate = estimate_open(bpy.context, shop.settings(), SILENT, "the scene")
    assert "could not render" in estimate["notes"][-1]


def test_a_gpu_that_was_insisted_on_fails_the_export_which_then_resumes(shop, failing_gpu):
    shop.add("cube", glow=(1, 0, 0))
    shop.save()
    out = shop.folder / "out"
    with pytest.raises(NerfLabError, match=r"\(CUDA\) could not render .* Set device"):
        shop.export(out, device="cuda")
    assert not list(out.rglob("*.png"))
    assert shop.resume(out, device="cpu").result["rendered"] == 2


def test_a_machine_without_the_card_carries_on(shop, cards):
    shop.add("cube", glow=(1, 0, 0))
    cycles, out = shop.scene.cycles, shop.folder / "out"
    cycles.device, cycles.denoiser, cycles.denoising_use_gpu = "GPU", "OPTIX", True
    shop.save()
    first = shop.export(out, train_views=3, shard="0/3", device="optix").result
    assert first["device"]["backend"] == "OPTIX"
    cards.clear()
    assert shop.reopen().export(out, train_views=3, shard="1/3").result["missing"] == 1
    shop.reopen().scene.cycles.device = "CPU"
    shop.save()
    assert shop.resume(out).result["complete"]


def test_a_record_that_counted_the_scenes_device_still_resumes(shop, cards, monkeypatch):
    shop.add("cube", glow=(1, 0, 0))
    shop.scene.cycles.device, shop.scene.cycles.denoiser = "GPU", "OPTIX"
    shop.save()
    out = shop.folder / "out"
    with monkeypatch.context() as released, pytest.raises(CancelledError):
        released.setattr(fingerprint, "_ANY_MACHINE", {})
        shop.export(out, Notes(stop_at=1))
    cards.clear()
    assert shop.resume(out).result["rendered"] == 1


def test_the_device_of_an_export_killed_while_opening_is_not_kept(shop):
    announce(shop.folder / "out", shop.settings(device="optix", seed=3))
    resumed = settings_for(Path(shop.folder, "out"), {"resume": True})
    assert (resumed.device, resumed.seed) == ("auto", 3)
