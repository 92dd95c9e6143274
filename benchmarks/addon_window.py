"""Measures the add-on in a real Blender window. Both targets are 100 ms.

    tools/in_sid.sh ROOT PYTHON benchmarks/addon_window.py [--views 40] [--side 240] [--seconds 20]

- The longest stall during export, training and viewport rendering, in two ways: the add-on's own
  calls, and whole turns of Blender's event loop. The latter include Blender's drawing, which on a
  virtual screen is done in software, so turning the plain viewport is listed beside them.
- The time from a move of the viewport until its first image of the field has been drawn.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))
from real_window import open_window

# Wraps every way in which Blender calls the add-on while it works.
INSTRUMENT = """
calls, latencies, moved = [], [], []
def timed(function):
    def wrapper(*arguments):
        started = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            calls.append(time.perf_counter() - started)
    return wrapper
Activity = addon('operators.activity').Activity
Viewport = addon('engine.viewport').Viewport
Activity.advance, Viewport.refresh = timed(Activity.advance), timed(Viewport.refresh)
draw = Viewport.draw
def draw_and_note(self, region):
    draw(self, region)
    if moved and self._shown_serial == self._serial:
        latencies.append(time.perf_counter() - moved.pop())
Viewport.draw = draw_and_note
def turn():
    from mathutils import Quaternion
    view = viewport().spaces.active.region_3d
    view.view_rotation = Quaternion((0, 0, 1), 0.1) @ view.view_rotation
    moved[:] = [time.perf_counter()]
None"""


def report(window, name):
    calls, pauses = window.ask("kept = calls[:], pauses[:]\ncalls.clear(); pauses.clear()\nkept")
    longest = max(calls, default=0)
    # The first call of a job starts its worker, and the last one ends it.
    which = f"{calls.index(longest) + 1} of {len(calls)}" if calls else "none"
    print(
        f"{name:18} longest add-on call {longest * 1e3:4.0f} ms ({which}), "
        f"longest turn of the event loop {max(pauses) * 1e3:4.0f} ms"
    )


def turn_viewport(window, moves):
    for _ in range(moves):
        window.ask("turn()")
        time.sleep(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"views": 40, "side": 240, "seconds": 20, "moves": 15}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, open_window(Path(folder)) as window:
        window.use_this_python()
        window.open_demo_scene(given.views, given.side, given.seconds)
        window.open_tab()
        window.ask(INSTRUMENT)
        turn_viewport(window, 2)  # Blender compiles its shaders
        window.ask("pauses.clear()")
        turn_viewport(window, given.moves)
        report(window, "plain viewport")
        for operator in ("export", "train"):
            window.ask(f"bpy.ops.nerflab.{operator}('INVOKE_DEFAULT')")
            print(window.finish())
            report(window, operator)
        window.ask("moved.clear(); bpy.context.scene.render.engine = 'NERFLAB'\nturn()")
        window.ask("viewport().spaces.active.shading.type = 'RENDERED'\nNone")
        window.wait_until("latencies")
        report(window, "loading the field")
        window.ask("latencies.clear()")
        turn_viewport(window, given.moves)
        report(window, "rendered viewport")
        latencies = window.ask("latencies")
        print(
            f"first image after a move: median {statistics.median(latencies) * 1e3:.0f} ms, "
            f"worst {max(latencies) * 1e3:.0f} ms, of {len(latencies)}"
        )


if __name__ == "__main__":
    main()
