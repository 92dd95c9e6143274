"""The command line, with real signals, full disks and missing permissions."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic.blender.image_files import write_image
from nerflab.synthetic.blender.passes import ViewWriter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's /proc and tools")

VIEWS = 24
OPTIONS = {"train_views": VIEWS, "seed": 3}
FLAGS = (
    f"--train-views {VIEWS} --seed 3 --val-views 0 --test-views 0 --samples 2 --resolution 24 24"
    " --no-denoise"
)


@pytest.fixture
def whole(shop):
    shop.add("monkey")
    shop.save()
    return shop.files(shop.export(**OPTIONS).folder)


def start(shop, flags=FLAGS, wrapper=(), out="out"):
    command = [*wrapper, sys.executable, "-P", "-m", "nerflab", "export", "scene.blend", out]
    environment = {**os.environ, "TMPDIR": str(shop.folder)}  # a killed parent cannot tidy up
    return subprocess.Popen(
        command + flags.split(), cwd=shop.folder, env=environment, stderr=subprocess.PIPE, text=True
    )


def failure_of(process):
    said = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in said, said
    return said.splitlines()[-1]


def assert_only_whole_files(shop, whole):
    found = shop.files(shop.folder / "out")
    named = {k: v for k, v in found.items() if not re.search(r"partial|lock|starting", k)}
    assert named.items() <= whole.items()


def test_killing_the_parent_or_the_worker_loses_nothing(shop, whole):
    rng, out = random.Random(0), shop.folder / "out"
    for number, victim in enumerate(("worker", "parent", "worker", "parent")):
        process = start(shop, "--resume" if number else FLAGS)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        # The first kill comes before the scene is even open.
        files = len(list(out.glob("train/*"))) + rng.randint(2, 12) * (number > 0)
        while not children.read_text() or len(list(out.glob("train/*"))) < files:
            assert process.poll() is None, process.communicate()[1]
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.01))
        os.kill(process.pid if victim == "parent" else int(children.read_text()), signal.SIGKILL)
        process.communicate()
        assert_only_whole_files(shop, whole)
    assert shop.resume(out).result["rendered"] < VIEWS
    assert shop.files(out) == whole


def test_a_full_disk_is_named_and_resumed_from(shop, whole):
    (shop.folder / "small").mkdir()
    mount = "mount -t tmpfs -o size=200k tmpfs small"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=shop.folder).returncode:
        pytest.skip("this machine lets tests mount nothing")
    script = f'{mount} && "$@"; code=$?; cp -r small/out out; exit $code'
    message = failure_of(start(shop, wrapper=[*private, script, "sh"], out="small/out"))
    assert "small/out/train/train_" in message and "free space" in message
    assert_only_whole_files(shop, whole)
    assert shop.resume(shop.folder / "out").result["rendered"] < VIEWS
    assert shop.files(shop.folder / "out") == whole


@pytest.mark.parametrize(("suffix", "kind"), [(".png", "uint8"), (".depth.exr", "float32")])
def test_an_image_that_lost_its_last_bytes_never_appears(tmp_path, suffix, kind):
    import resource

    pixels = np.random.default_rng(0).uniform(0, 255, (70, 70, 1)).astype(kind)
    write_image(tmp_path / f"whole{suffix}", pixels, "Y")
    size, limits = (
        (tmp_path / f"whole{suffix}").stat().st_size,
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    for room in (0, 100, size // 2, size - 20, size - 1):
        with pytest.raises(NerfLabError, match="Cannot write"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            try:
                write_image(tmp_path / f"cut{suffix}", pixels, "Y")
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == [f"whole{suffix}"]


@pytest.mark.parametrize("suffix", [".exr", ".tga"])
def test_a_full_temporary_disk_gives_no_view(shop, monkeypatch, suffix):
    def cut_short(writer, scratch, stem, write=ViewWriter.write):
        os.truncate(scratch.with_suffix(suffix), scratch.with_suffix(suffix).stat().st_size - 600)
        write(writer, scratch, stem)

    monkeypatch.setattr(ViewWriter, "write", cut_short)
    shop.add("cube")
    with pytest.raises(NerfLabError, match="TMPDIR"):
        shop.export(shop.folder / "out")
    assert not list(shop.folder.glob("out/train/*"))


def test_missing_permission_is_named_and_resumed_from(shop, whole):
    # Root ignores permissions unless it gives that power up.
    wrapper = ["setpriv", "--bounding-set", "-dac_override", "--inh-caps", "-dac_override"]
    out = shop.reopen().export(shop.folder / "out", **OPTIONS, shard="0/2").folder
    for folder in (out / "train", out):
        folder.chmod(0o555)
        message = failure_of(start(shop, "--resume", wrapper if os.geteuid() == 0 else ()))
        folder.chmod(0o755)
        assert f"Cannot write {folder}" in message and "permissions" in message
        assert_only_whole_files(shop, whole)
    assert shop.files(shop.resume(out).folder) == whole
