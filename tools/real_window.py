"""A real Blender window on a virtual screen, with the extension freshly installed from its zip.

Needs `blender`, `Xvfb` and `xdotool` on PATH; `in_sid.sh` provides them.
"""

import json
import os
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from build_extension import build
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

WIDTH, HEIGHT = 1280, 900
GRIP_X, FIRST_HEADER_Y = 1003, 97
FIRST_START = (
    "import bpy; bpy.context.preferences.view.show_splash = False; bpy.ops.wm.save_userpref()"
)


class Window:
    def __init__(self, folder, environment, blender):
        self.folder, self.environment, self.blender = folder, environment, blender

    def ask(self, code):
        """Runs statements in Blender, and returns the value of the last line."""
        (self.folder / "asking").write_text(code)
        (self.folder / "asking").replace(self.folder / "question")
        answer = self.folder / "answer"
        while not answer.exists():
            if self.blender.poll() is not None:
                raise RuntimeError(f"Blender ended:\n{self.log()}")
            time.sleep(0.02)
        reply = json.loads(answer.read_text())
        answer.unlink()
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["value"]

    def wait_until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not self.ask(condition):
            if failure := self.ask("latest() and latest().failed and latest().message"):
                raise RuntimeError(failure)
            if time.monotonic() > deadline:
                raise TimeoutError(condition)
            time.sleep(0.2)

    def finish(self):
        """Waits for the running job, and returns its closing message."""
        self.wait_until("not addon('operators.activity').running()", 1800)
        time.sleep(0.5)
        return self.ask("latest().message")

    def open_tab(self):
        self.ask("viewport().spaces.active.show_region_ui = True\nNone")
        time.sleep(1)
        self.ask("sidebar().active_panel_category = 'NeRF'\nviewport().tag_redraw()")
        time.sleep(1)

    def use_this_python(self):
        chosen = "addon('common.preferences').current()"
        self.ask(f"{chosen}.python_path = {sys.executable!r}\nNone")

    def open_demo_scene(self, views, side_px, seconds):
        path = str(self.folder / "demo.blend")
        build_scene = (
            "from bl_ext.user_default.nerflab.synthetic.blender.scenes import save_scene\n"
            f"save_scene('demo', {path!r})"
        )
        command = ["blender", "--background", "--python-expr", build_scene]
        subprocess.run(command, env=self.environment, check=True, capture_output=True)
        self.ask(f"later(bpy.ops.wm.open_mainfile, filepath={path!r}, load_ui=False)")
        self.wait_until("bpy.data.filepath")
        self.ask(f"""
state = bpy.context.scene.nerflab
state.export.train_views, state.export.val_views, state.export.test_views = {views}, 2, 6
state.export.resolution, state.export.samples = ({side_px}, {side_px}), 16
state.train.seconds = {seconds}
view = viewport().spaces.active.region_3d
view.view_location, view.view_distance = (0.4, 0.9, 0.6), 6
None""")

    def xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)

    def point(self, x, y):
        # Blender ignores a pointer that arrives without moving.
        for approach in (x - 2, x):
            self.xdotool("mousemove", approach, y, "sleep", 0.1)
            self.settle()

    def click(self, x, y):
        self.point(x, y)
        self.xdotool("click", 1, "sleep", 0.3)
        self.settle()

    def settle(self):
        """Lets Blender handle its events and draw, however busy the machine is."""
        for _ in range(3):
            self.ask("None")

    def headers(self):
        """The height on screen of each panel's header, found by the grip at its right end."""
        self.settle()
        strip = np.asarray(self.picture().convert("L"), int)[:, GRIP_X - 7 : GRIP_X + 7]
        grips = sliding_window_view(strip, 8, axis=0)
        unlike = np.abs(grips - grips[FIRST_HEADER_Y - 4]).mean((1, 2))
        return (np.flatnonzero(unlike < 3) + 4).tolist()

    def screenshot(self, path, box=None):
        self.picture().crop(box).save(path)

    def picture(self):
        dump = (self.folder / "Xvfb_screen0").read_bytes()
        header = struct.unpack(">25I", dump[:100])
        pixels = dump[header[0] + 12 * header[19] :]  # after the header and its colour table
        return Image.frombytes("RGB", (WIDTH, HEIGHT), pixels, "raw", "BGRX")

    def log(self):
        return (self.folder / "blender.log").read_text()


@contextmanager
def open_window(folder: Path):
    """Blender's settings and home folder are under `folder`, so the user's own are untouched."""
    (folder / "settings").mkdir(parents=True)
    browser = folder / "browser"  # only notes what it was asked to open
    browser.write_text(f'#!/bin/sh\necho "$1" > {folder}/browsed\n')
    browser.chmod(0o755)
    environment = os.environ | {
        "HOME": str(folder),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "BLENDER_USER_RESOURCES": str(folder / "settings"),
        "BROWSER": str(browser),
        "NERFLAB_PROBE": str(folder),
        "PYTHONUNBUFFERED": "1",
    }
    install = ["--command", "extension", "install-file", "-r", "user_default", "-e", build(folder)]
    for arguments in (install, ["--background", "--python-expr", FIRST_START]):
        subprocess.run(["blender", *arguments], env=environment, check=True, capture_output=True)
    with ExitStack() as stack:
        log = stack.enter_context((folder / "blender.log").open("w"))

        def start(*command, stdout=log):
            process = subprocess.Popen(command, env=environment, stdout=stdout, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        screen = start(
            "Xvfb", "-displayfd", "1", "-screen", "0", f"{WIDTH}x{HEIGHT}x24",
            "-nolisten", "tcp", "-fbdir", folder, stdout=subprocess.PIPE,
        )  # fmt: skip
        environment["DISPLAY"] = f":{int(screen.stdout.readline())}"
        probe = Path(__file__).with_name("window_probe.py")
        blender = start("blender", "-p", "0", "0", str(WIDTH), str(HEIGHT), "--python", probe)
        window = Window(folder, environment, blender)
        window.ask("None")
        yield window
