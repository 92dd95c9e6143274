"""Sets up the worker's copy of a scene so that all its views agree with one another."""

from __future__ import annotations

from typing import Any

import bpy

from ..export_settings import MAX_AUTOMATIC_SAMPLES, MAX_DENOISED_SAMPLES, ExportSettings
from .subject import SURFACE_TYPES, rendered_instances

_FILTER_PX = 1.5
_NOISE_THRESHOLD = 0.01
_QUICK_DIVISOR = {False: 4, True: 8}  # by whether the views are denoised
_FEWEST_SAMPLES = 4


def prepare_render(scene: Any, view_layer: Any, settings: ExportSettings) -> list[str]:
    """Returns what the user should know about the differences from their own renders."""
    notes = _switch_off_spoilers(scene)
    notes += _set_colour(scene, settings)
    set_engine = _use_cycles if settings.engine == "cycles" else _use_eevee
    notes += set_engine(scene, settings)
    _set_passes(scene, view_layer)
    scene.render.film_transparent = settings.background == "transparent"
    scene.render.use_persistent_data = True
    scene.render.threads_mode = "AUTO"
    scene.timeline_markers.clear()  # they would switch camera as each render starts
    if bpy.app.autoexec_fail:
        notes.append("The file's Python scripts and drivers were not run. Bake what they animate.")
    if bpy.data.actions and not settings.time:
        notes.append(f"Animation is held at frame {scene.frame_current}.")
    return notes


def hide_all_but(depsgraph: Any, subject: frozenset[str]) -> None:
    instanced = {
        instance.object.original.name_full
        for instance, owner in rendered_instances(depsgraph)
        if owner.name_full in subject
    }
    shown = subject | instanced
    for thing in depsgraph.scene.objects:
        if (thing.type in SURFACE_TYPES or thing.is_instancer) and thing.name_full not in shown:
            thing.visible_camera = False


def sample_count(scene: Any) -> tuple[Any, str]:
    """What holds the engine's number of samples, and the setting's name."""
    if scene.render.engine == "CYCLES":
        return scene.cycles, "samples"
    return scene.eevee, "taa_render_samples"


def view_samples(settings: ExportSettings, clean: int, split: str) -> int:
    """`clean` is what `prepare_render` has set. Scores need clean test views."""
    if settings.sampling != "quick" or settings.samples or split == "test":
        return clean
    return min(max(clean // _QUICK_DIVISOR[bool(settings.denoise)], _FEWEST_SAMPLES), clean)


def describe_colour(scene: Any) -> dict[str, Any]:
    names = ("view_transform", "look", "exposure", "gamma", "use_curve_mapping")
    return {name: getattr(scene.view_settings, name) for name in names}


def _switch_off_spoilers(scene: Any) -> list[str]:
    render = scene.render
    strips = scene.sequence_editor and scene.sequence_editor.strips
    # What it is called, the switch, and whether it has any effect while on.
    spoilers = [
        ("motion blur", render, "use_motion_blur", True),
        ("the render border", render, "use_border", True),
        ("the compositor", render, "use_compositing", _has_compositor(scene)),
        ("the sequencer", render, "use_sequencer", strips),
        ("Freestyle", render, "use_freestyle", True),
        ("burnt-in metadata", render, "use_stamp", True),
        ("stereoscopy", render, "use_multiview", True),
        ("camera culling", scene.cycles, "use_camera_cull", render.use_simplify),
        ("distance culling", scene.cycles, "use_distance_cull", render.use_simplify),
        ("OSL scripts", scene.cycles, "shading_system", True),
        ("the render cache", render, "use_render_cache", False),
    ]
    if bpy.app.version >= (5, 2):  # it writes beside the textures
        spoilers.append(("the texture cache", render, "use_auto_generate_texture_cache", False))
    found = []
    for name, owner, switch, matters in spoilers:
        if getattr(owner, switch) and matters:
            found.append(name)
        setattr(owner, switch, False)
    if any(each.type == "CAMERA" and each.data.dof.use_dof for each in scene.objects):
        found.append("depth of field")  # the export renders through a camera of its own
    return [f"Switched off for the export: {', '.join(found)}."] if found else []


def _has_compositor(scene: Any) -> bool:
    if bpy.app.version >= (5, 3):
        return any(each.node_group and each.enable_for_render for each in scene.compositor_effects)
    return bool(scene.compositing_node_group if bpy.app.version >= (5, 0) else scene.use_nodes)


def _set_colour(scene: Any, settings: ExportSettings) -> list[str]:
    scene.render.dither_intensity = 0
    scene.render.image_settings.color_management = "FOLLOW_SCENE"
    before = describe_colour(scene)
    view = scene.view_settings
    scene.display_settings.display_device = "sRGB"
    if settings.exposure is not None or settings.view_transform == "standard":
        view.exposure = settings.exposure or 0
    if settings.view_transform == "scene":
        return []
    view.view_transform, view.look, view.gamma = "Standard", "None", 1
    view.use_curve_mapping = view.use_white_balance = False
    if describe_colour(scene) in (before, before | {"view_transform": "Standard"}):
        return []
    return [
        f"The PNGs are plain sRGB at an exposure of {view.exposure:g}, without the scene's look "
        "and curves. Set view_transform to scene to bake them."
    ]


def _use_cycles(scene: Any, settings: ExportSettings) -> list[str]:
    import _cycles  # Blender registers it as it starts

    cycles, notes = scene.cycles, []
    if any(
        node.type == "SHADERTORGB"
        for material in bpy.data.materials
        if material.node_tree
        for node in material.node_tree.nodes
    ):
        notes.append("Cycles cannot render Shader to RGB nodes. Set engine to eevee for them.")
    if settings.denoise and not _cycles.with_openimagedenoise:
        notes.append("This Blender has no denoiser, so the images are not denoised.")
    scene.render.engine = "CYCLES"
    is_denoised_room = settings.denoise and settings.rig == "viewpoint"
    most = MAX_DENOISED_SAMPLES if is_denoised_room else MAX_AUTOMATIC_SAMPLES
    cycles.samples = settings.samples or min(cycles.samples, most)
    cycles.use_adaptive_sampling = settings.samples is None
    cycles.adaptive_threshold, cycles.adaptive_min_samples = _NOISE_THRESHOLD, 16
    cycles.use_denoising = settings.denoise and _cycles.with_openimagedenoise
    if cycles.use_denoising:
        cycles.denoiser = "OPENIMAGEDENOISE"
        if settings.denoiser == "quick":  # a tenth of the time of Blender's default, for 1 dB
            cycles.denoising_quality = cycles.denoising_prefilter = "FAST"
    cycles.seed, cycles.use_animated_seed, cycles.time_limit = settings.seed, False, 0
    # Only the very first sample, which gives depth, goes through the pixel's centre.
    cycles.use_sample_subset, cycles.sample_offset = False, 0
    cycles.use_layer_samples = "IGNORE"
    cycles.pixel_filter_type, cycles.filter_width = "BLACKMAN_HARRIS", _FILTER_PX
    return notes


def _use_eevee(scene: Any, settings: ExportSettings) -> list[str]:
    scene.render.engine = "BLENDER_EEVEE" if bpy.app.version >= (5, 0) else "BLENDER_EEVEE_NEXT"
    eevee = scene.eevee
    automatic = min(eevee.taa_render_samples, MAX_AUTOMATIC_SAMPLES)
    eevee.taa_render_samples = settings.samples or automatic
    scene.render.filter_size = _FILTER_PX
    return ["EEVEE's depth can be a quarter of a pixel off centre. Cycles' is exact."]


def _set_passes(scene: Any, view_layer: Any) -> None:
    for layer in scene.view_layers:
        layer.use = layer == view_layer
    for owner in (view_layer, view_layer.cycles, view_layer.eevee):
        for name in owner.bl_rna.properties.keys():  # noqa: SIM118 (iterating gives values)
            if name.startswith("use_pass_") and name != "use_pass_combined":
                setattr(owner, name, False)
    view_layer.samples = 0
    view_layer.use_pass_combined = view_layer.use_pass_z = view_layer.use_pass_normal = True
    # Unlike the index pass, Cryptomatte works in EEVEE and changes nothing that shaders read.
    view_layer.use_pass_cryptomatte_object = view_layer.use_pass_cryptomatte_accurate = True
    view_layer.pass_cryptomatte_depth = 2
    view_layer.pass_alpha_threshold = 0.5
