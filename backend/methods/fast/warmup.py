"""What comes before the budget: a tiny ball is trained and rendered, to compile every kernel."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ...compute.jit import TILE_PIXELS
from ...compute.launch import Device
from ...core.camera import Camera, look_at
from ...core.method_table import Frame
from ...core.monitor import SILENT, Monitor
from ...core.spacing import lattice
from ...training.interface import Budget, Start, TrainingInputs
from ...training.training_images import Finish, TrainingImages, tile_places
from .checkpoint import load_field
from .config import Config
from .decoder import random_weights
from .field import Field
from .proxy import Proxy
from .proxy_fusion import fused
from .surroundings import Surroundings
from .trainer import FastTrainer


def prepare_fast(inputs: TrainingInputs) -> Start:
    device, images, checkpoint = inputs.device, inputs.images, inputs.checkpoint
    refine_poses = inputs.settings.refine_poses
    resumed = load_field(checkpoint, device) if checkpoint else None
    if resumed:
        inputs.require_views(len(resumed.corrections))
        images = images.corrected(resumed.pose_corrections)
        if not resumed.reflects:  # it began without normals, and has no place for them
            images = replace(images, finish=Finish.MATT)
    reflects = resumed.reflects if resumed else len(images.normals) > 0
    compile_kernels(device, inputs.monitor, refine_poses and any(images.are_free), reflects)
    return lambda budget, seed: FastTrainer(device, images, budget, seed, resumed, refine_poses)


def compile_kernels(
    device: Device, monitor: Monitor = SILENT, refine_poses: bool = False, reflects: bool = False
) -> Frame:
    """Returns a view of the ball."""

    def reached(done: int) -> None:
        monitor.raise_if_stopped()
        monitor.progress("Compiling", done, 4)

    reached(0)
    images = replace(_ball_images(device), finish=Finish.GLOSSY if reflects else Finish.MATT)
    start = partial(
        FastTrainer,
        device,
        images,
        Budget(0, steps=2),
        0,
        refine_poses=refine_poses,
        config=Config(batch=64),
    )
    trainer = start(_of_glass(start().field)) if reflects else start()
    reached(1)
    for _ in trainer.steps():
        reached(2)
    frame = trainer.field.render(images.cameras[0])
    reached(3)
    trainer.field.grid.resampled(trainer.field.grid.active, zoom=1.25)
    reached(4)
    return frame


def _of_glass(field: Field) -> Field:
    device, normals = field.device, torch.from_numpy(lattice(1000)).float()
    samples = torch.cat([8 + 4 * normals, normals, normals.abs()], dim=1)
    samples = torch.cat([samples, torch.tensor([[-1.0, 1.0]]).expand(1000, 2)], dim=1)
    proxy = Proxy.of_band(device, *fused(samples, [17] * 3), np.full(3, -0.24), 0.03)
    surroundings = Surroundings.blank(device, 8, proxy=replace(proxy, ior=1.5))
    weights = random_weights(surroundings.decoder_inputs, field.hidden, seed=0)
    return replace(field, surroundings=surroundings, weights=weights.to(device.place))


def _ball_images(device: Device) -> TrainingImages:
    cameras = [Camera(12, 12, 16.0, 16.0, 6.0, 6.0, look_at(p, np.zeros(3))) for p in np.eye(3)]
    places = torch.from_numpy(np.concatenate([tile_places(c, i) for i, c in enumerate(cameras)]))
    covered = (places[:, 1:] == 4).all(dim=1)
    colours = (covered.byte() * 255)[:, None, None].repeat(1, TILE_PIXELS, 4)
    arrays = places, colours, torch.zeros(0, TILE_PIXELS), covered
    return TrainingImages(cameras, *arrays, list(covered.view(3, 3, 3))).moved_to(device)
