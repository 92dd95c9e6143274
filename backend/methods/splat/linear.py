"""Splats for Cycles, which differs from a rasteriser in three ways.

It blends linear light. It orders splats along each ray, by where they are densest. And it has no
dilation, but a pixel filter. A short refit under these rules makes up for all three.

That filter comes after blending. Applied to each splat, it would let thin ones cover too much, so
most of it is taken out of the training images instead.
"""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit
from torch import Tensor

from ...compute.jit import TILE_PIXELS
from ...compute.launch import Device, Launch
from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.errors import NerfLabError
from ...core.monitor import SILENT, Monitor
from ...core.run import Run
from ...core.splats import Splats
from ...imaging.images import Bytes, linear_from_srgb, srgb_from_linear, to_bytes
from ...training.loop import counted_views
from ...training.training_images import TrainingImages, affordable_pixels
from .checkpoint import Checkpoint, load_checkpoint
from .config import Config
from .kernels import layout as at
from .kernels.layout import Layers
from .kernels.tracing import LAYER_ROWS, trace_block
from .model import SplatModel, packed
from .train_step import TrainStep

FILTER_PX2 = 0.17  # the variance of Cycles' default pixel filter
_GROWTH_PX2, _DILATION_PX2, _SHARPENING_PX2 = 0.15, 0.05, 0.15
_STEPS, _MOST_SECONDS, _MOST_PIXELS, _LR_SCALE = 400, 45.0, 70e6, 1.0


class TracedStep(TrainStep):
    def __init__(
        self, model: SplatModel, images: TrainingImages, gains: Floats, config: Config
    ) -> None:
        super().__init__(model, images, gains, config)
        self.rasteriser.uniforms[[at.DILATION, at.RAY_TRACED]] = _DILATION_PX2, 1

    def _bind_training(self, gradients: Tensor) -> Launch:
        device, own, count = self.model.device, self.rasteriser, len(gradients)
        layers = Layers(
            device.zeros(count, LAYER_ROWS, TILE_PIXELS),
            device.zeros(count, dtype=np.int32),
            device.zeros(count, TILE_PIXELS, dtype=np.int32),
        )
        arguments = own.view, own.footprints.values, own.entries, self.targets, gradients, layers
        return device.bind(trace_block, *arguments)

    def _train_blocks(self, launch: Launch) -> None:
        self.rasteriser.each_block(launch, items=1)


def for_cycles(run_folder: Path, device: Device, monitor: Monitor = SILENT) -> Splats:
    """Of a splat run. Colours are still sRGB, which Cycles converts splat by splat."""
    run = Run.open(Path(run_folder))
    checkpoint = load_checkpoint(run.model_path, device)
    model = checkpoint.model
    try:
        images, gains = _images_of(run, checkpoint, monitor)
    except NerfLabError as error:
        monitor.raise_if_stopped()
        monitor.note(f"The splats were not refitted for Cycles, and will look too light. {error}")
        assert model.scenery.footprints
        return undilated(model.splats(), np.full(model.count, model.scenery.footprints[0]))
    return refitted(model, images, gains, monitor).splats()


def refitted(
    model: SplatModel, images: TrainingImages, gains: Floats, monitor: Monitor = SILENT,
    steps: int = _STEPS, lr_scale: float = _LR_SCALE, config: Config = Config(),  # noqa: B008
) -> SplatModel:  # fmt: skip
    splats, device = model.splats(), model.device
    gaussians = packed(
        undilated(splats, _pixel_sizes(splats.means, images.cameras)), model.origin, device
    )
    model = SplatModel(device, gaussians, model.origin, model.bounds, model.scenery)
    step = TracedStep(model, images, gains, replace(config, gain_rate=0.0))
    order = np.resize(np.random.default_rng(0).permutation(len(images.cameras)), steps)
    began = time.monotonic()
    with device.own_threads():
        for done, view in enumerate(monitor.each(order.tolist(), "Refitting for Cycles")):
            share = max(done / steps, (time.monotonic() - began) / _MOST_SECONDS)
            if share >= 1:
                break
            step.step(view, lr_scale * (1 - share))
    return model


def undilated(splats: Splats, pixel_sizes: Floats) -> Splats:
    """Each splat takes on what the filter lacks of the dilation, and the opacity that it costs."""
    variances = (
        np.exp(2 * splats.log_scales.astype(float)) + _GROWTH_PX2 * pixel_sizes[:, None] ** 2
    )
    widest = np.sort(variances, axis=1)[:, 1:] / pixel_sizes[:, None] ** 2
    opacities = expit(splats.opacity_logits) * np.sqrt((1 + FILTER_PX2 / widest).prod(axis=1))
    return replace(
        splats,
        log_scales=np.log(variances, dtype=np.float32) / 2,
        opacity_logits=logit(opacities.clip(max=0.98)).astype(np.float32),
    )


def sharpened(rgba: Bytes, view: View) -> Bytes:
    """What a blur of _SHARPENING_PX2 in linear light would turn into the image, to first order."""
    import cv2

    alpha = np.float32(1) if view.background else rgba[..., 3:] / np.float32(255)
    light = cv2.LUT(rgba, linear_from_srgb(np.arange(256, dtype=np.float32) / 255))
    light[..., 3] = 1
    taps = np.array([-0.5, 1, -0.5]) * _SHARPENING_PX2 + [0, 1, 0]
    light = cv2.sepFilter2D(light * alpha, -1, taps, taps).clip(min=0)
    shown, result = light[..., 3] > 0, np.zeros_like(rgba)
    light = light[shown]
    light[:, :3] = srgb_from_linear(light[:, :3] / light[:, 3:])
    result[shown] = to_bytes(light)
    if view.background:  # its alpha is only an estimate, and its colours are as they were seen
        result[..., 3] = rgba[..., 3]
    return result


def _pixel_sizes(points: Floats, cameras: list[Camera]) -> Floats:
    """In the nearest view."""
    distances, nearest = KDTree([camera.position for camera in cameras]).query(points)
    focals, parallel = np.array([(each.fx, each.orthographic) for each in cameras])[nearest].T
    return np.where(parallel, 1, distances) / focals


def _images_of(run: Run, checkpoint: Checkpoint, monitor: Monitor) -> tuple[TrainingImages, Floats]:
    """No more views than there are steps for, and their gains."""
    heeded, model = {view.name for view in run.training_views()}, checkpoint.model
    views = counted_views(run.read_listed().downscaled(run.downscale), run)[: len(checkpoint.gains)]
    chosen = np.random.default_rng(0).permutation(
        [i for i, v in enumerate(views) if v.name in heeded]
    )
    chosen = chosen[:_STEPS]
    if model.scenery.hdr and not all(view.hdr_path for view in views):
        raise NerfLabError(f"Some of the .hdr.exr files of {run.dataset} are gone.")
    most_pixels = min(_MOST_PIXELS, affordable_pixels(model.device, False))
    images = TrainingImages.load(
        model.device, [views[index] for index in chosen], with_depth=False, monitor=monitor,
        most_pixels=most_pixels, hdr=model.scenery.hdr, retouch=sharpened,
    )  # fmt: skip
    return images.corrected(checkpoint.pose_corrections[chosen]), checkpoint.gains[chosen]
