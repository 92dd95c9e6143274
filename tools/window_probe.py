"""Runs inside Blender for `real_window`: answers its questions, and records pauses."""

import json
import os
import time
import traceback
from importlib import import_module
from pathlib import Path

import bpy

FOLDER = Path(os.environ["NERFLAB_PROBE"])
TICK_SECONDS = 0.01
pauses = []  # seconds between one turn of Blender's event loop and the next
last_tick = time.perf_counter()


def addon(name):
    return import_module(f"bl_ext.user_default.nerflab.blender_nerf.{name}")


def latest():
    return addon("operators.activity").Activity.latest


def viewport():
    screen = bpy.context.window_manager.windows[0].screen
    return next(area for area in screen.areas if area.type == "VIEW_3D")


def sidebar():
    return next(region for region in viewport().regions if region.type == "UI")


def later(operator, **arguments):
    """For operators that replace the window, and so cannot run while a question is answered."""
    bpy.app.timers.register(lambda: operator(**arguments) and None)


def tick():
    global last_tick
    pauses.append(time.perf_counter() - last_tick)
    question = FOLDER / "question"
    if question.exists():
        *statements, expression = question.read_text().splitlines()
        question.unlink()
        try:
            with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
                exec("\n".join(statements), globals())
                answer = {"value": eval(expression, globals())}
        except Exception:
            answer = {"error": traceback.format_exc()}
        (FOLDER / "partial").write_text(json.dumps(answer, default=str))
        (FOLDER / "partial").replace(FOLDER / "answer")
    last_tick = time.perf_counter()
    return TICK_SECONDS


bpy.app.timers.register(tick, persistent=True)
