"""The lists of compared methods and views, and what choosing from them does."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import bpy

from ...backend.core.camera import Camera, Floats
from ...synthetic.blender.cameras import REPLACED_CAMERA, own_camera
from ...synthetic.blender.subject import RESULT_MARK
from ..common import screen, thumbnails
from ..common.dataset_transform import moved
from ..common.pixels import read_pixels
from ..common.scene_state import chosen_score, portable
from ..importers import new_collection
from ..importers.views import add_view_camera, reach_of, shows

Record = dict[str, Any]

_CAMERAS = "NeRF Compared"
_FIGURES = ("psnr", "ssim", "flip")


def forget(state: Any) -> None:
    state.method_scores.clear()
    state.method_index = 0


def add_method(state: Any, scored: Record, folder: Path, to_scene: Floats) -> None:
    """`scored` is one of a comparison's `methods`."""
    row = state.method_scores.add()
    row.name = scored["label"]
    for key, value in _figures(scored).items():
        setattr(row, key, value)
    row.views = json.dumps([_listed(view, folder, to_scene) for view in scored["views"]])
    row.summary = (
        f"{len(scored['views'])} {folder.name} views: "
        f"{scored['psnr']:.2f} dB, SSIM {scored['ssim']:.3f}"
    )
    if scored.get("noise_floor"):
        row.summary += f", noise floor {scored['noise_floor']:.1f} dB"
    if scored["flip"] is not None:
        row.summary += f", FLIP {scored['flip']:.3f}"
    if scored["depth_error"] is not None:
        row.summary += f", depth error {scored['depth_error']:.2%}"


def add_view(state: Any, view: Record, folder: Path, to_scene: Floats) -> None:
    """A view of the current run's field, which then is the chosen one."""
    if state.method_index:
        state.method_index = 0
    position = sum(each.psnr <= view["psnr"] for each in state.scores)
    _append(state, _listed(view, folder, to_scene))
    state.scores.move(len(state.scores) - 1, position)
    _choose(state, position)


def list_chosen_method(state: Any) -> None:
    """Worst first. The chosen view stays chosen, so that methods can be flipped through."""
    earlier = (score := chosen_score(state)) and score.name
    state.scores.clear()
    state.summary = ""
    if 0 <= state.method_index < len(state.method_scores):
        row = state.method_scores[state.method_index]
        state.summary = row.summary
        for view in sorted(json.loads(row.views), key=lambda view: view["psnr"]):
            _append(state, view)
    _choose(state, max(state.scores.find(earlier or ""), 0) if state.scores else -1)


def show_pictures(score: Any) -> None:
    names = thumbnails.COMPARED
    picture = read_pixels(Path(score.picture), len(names) * thumbnails.SIDE_PX)
    if picture is not None:
        width = picture.shape[1] // len(names)
        camera = json.loads(score.camera)
        picture = picture[: max(width * camera["height"] // camera["width"], 1)]  # no labels
        for position, name in enumerate(names):
            thumbnails.show(name, picture[:, position * width : (position + 1) * width])


def look_at_chosen(state: Any) -> None:
    thumbnails.hide(*thumbnails.COMPARED)
    if not (score := chosen_score(state)):
        return
    show_pictures(score)
    if state.follow_choice:
        scene = state.id_data
        own, scene.camera = own_camera(scene), _camera_for(scene, score)
        if own and own != scene.camera:
            scene.camera[REPLACED_CAMERA] = own
        for area in screen.viewports():
            area.spaces.active.region_3d.view_perspective = "CAMERA"


def _figures(scored: Record) -> Record:
    """A float property cannot hold None."""
    return {key: math.nan if scored[key] is None else scored[key] for key in _FIGURES}


def _listed(view: Record, folder: Path, to_scene: Floats) -> Record:
    return {
        "name": view["name"],
        **_figures(view),
        **{key: str(folder / view[key]) for key in ("image", "picture")},
        "camera": json.dumps(moved(Camera.from_json(view["camera"]), to_scene).to_json()),
    }


def _append(state: Any, listed: Record) -> None:
    score = state.scores.add()
    for key in ("name", *_FIGURES, "image", "picture", "camera"):
        setattr(score, key, listed[key])


def _choose(state: Any, index: int) -> None:
    """Shows a view's pictures and leaves the camera alone."""
    following, state.follow_choice = state.follow_choice, False
    state.score_index = index
    state.follow_choice = following


def _camera_for(scene: Any, score: Any) -> Any:
    """The newest imported camera of this view, or a new one."""
    matches = [each for each in scene.objects if shows(each, score.camera, Path(score.image))]
    if matches:
        return max(matches, key=lambda each: each.session_uid)
    ours = (each for each in scene.collection.children if each.get(RESULT_MARK))
    collection = next((each for each in ours if each.name.startswith(_CAMERAS)), None)
    cameras = [Camera.from_json(json.loads(each.camera)) for each in scene.nerflab.scores]
    return add_view_camera(
        scene,
        collection or new_collection(scene, _CAMERAS),
        score.name,
        Camera.from_json(json.loads(score.camera)),
        bpy.data.images.load(portable(Path(score.image))) if Path(score.image).is_file() else None,
        reach_of(cameras),
    )
