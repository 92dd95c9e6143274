"""The fast method's model file. The grid's rows are stored in 8 bits per value."""

from __future__ import annotations

import functools
import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...compute.jit import BRICK
from ...compute.launch import Device
from ...training.hull.frustum import Frustum
from ...training.hull.grid_placement import MAX_BRICKS, Placement
from ...training.model_file import NEWEST_FORMAT, read_model, write_model
from . import decoder
from .field import Field, Marching, Scenery
from .grid import SparseGrid
from .kernels.layout import BACKDROP_COLUMNS, CORRECTIONS, SURFEL_WIDTH
from .proxy import MAX_VOXELS, Proxy
from .surroundings import Surroundings

_HIGHEST_CODE = 255


def save_field(field: Field, path: Path) -> None:
    grid, placement = field.grid, field.grid.placement
    arrays = {
        "places": grid.places.short(),
        "decoder": field.weights,
        "backdrop": field.backdrop,
        "pins": torch.from_numpy(field.pose_corrections),
        "corrections": field.corrections,
    }
    for name in ("fine", "coarse"):
        arrays[name], arrays[f"{name}_range"] = _quantised(getattr(grid.arrays, name))
    arrays["cells"] = torch.from_numpy(np.packbits(grid.active.flatten(1).cpu().numpy(), axis=1))
    header: dict = {
        "corner": placement.corner.tolist(),
        "cell_size": placement.cell_size,
        "bricks": placement.bricks,
        "core": placement.core,
        "scenery": asdict(field.scenery),
        "hidden": field.hidden,
        "motion": field.motion.tolist(),
        "marching": asdict(field.marching),
    }
    if field.reflects:
        header["environment"] = field.surroundings.shape
        arrays["environment"] = field.surroundings.environment.rows.half()
        arrays["normals"] = grid.arrays.coarse[:, :3].half()  # 8 bits would make a mirror ripple
    if proxy := field.surroundings.proxy:
        band = proxy.surfels.voxels.cpu().numpy() >= 0
        header["proxy"] = {
            "corner": proxy.corner.tolist(),
            "voxel_size": proxy.voxel_size,
            "voxels": band.shape,
            "ior": proxy.ior,
        }
        arrays["band"] = torch.from_numpy(np.packbits(band))
        arrays["surfels"] = proxy.surfels.rows.half()
    if frustum := placement.frustum:
        header["frustum"] = {name: each.tolist() for name, each in vars(frustum).items()}
    if field.scenery.hdr or field.reflects or frustum:
        header["format"] = NEWEST_FORMAT
    else:  # so that 0.3.0 opens it too
        del header["scenery"]["hdr"], header["marching"]["glaze"]
    write_model(path, header, arrays)


def load_field(path: Path, device: Device) -> Field:
    return read_model(path, functools.partial(_field_from, device=device))


def _field_from(header: dict, stored: dict[str, Tensor], device: Device) -> Field:
    """Kernels do not check their indices, so everything that leads to one is checked here."""
    z, y, x = map(int, header["bricks"])
    corner = np.array(header["corner"], float).reshape(3)
    a, b, c = core = np.array(header["core"], float)
    placement = Placement(corner, float(header["cell_size"]), (z, y, x), (a, b, c))
    if "frustum" in header:
        placement = replace(placement, frustum=_frustum_from(header["frustum"]))
    proxy = _proxy_from(header["proxy"], stored, device) if "proxy" in header else None
    surroundings = Surroundings.blank(device, **header.get("environment", {}), proxy=proxy)
    scenery = Scenery(**header["scenery"])
    marching, hidden = Marching(**header["marching"]), int(header["hidden"])
    places, cells = stored["places"].int(), np.unpackbits(stored["cells"].numpy(), axis=1)
    motion = np.array(header.get("motion", np.eye(4)), float).reshape(4, 4)
    backdrop = stored.get("backdrop", torch.zeros(0, BACKDROP_COLUMNS)).float()
    pose_corrections = (
        stored.get("pins", torch.zeros(len(stored["corrections"]), 6)).double().numpy()
    )
    sound = (
        min(x, y, z) > 0
        and x * y * z <= MAX_BRICKS
        and np.isfinite(corner).all()
        and np.isfinite(motion).all()
        and np.allclose(motion[:3, :3] @ motion[:3, :3].T, np.eye(3), atol=1e-2)
        and 0 < placement.cell_size < math.inf
        and 0 < scenery.pixel_size < math.inf
        and 0 < scenery.footprint < math.inf
        and stored["corrections"].shape[1:] == (CORRECTIONS,)
        and pose_corrections.shape == (len(stored["corrections"]), 6)
        and backdrop.shape[1:] == (BACKDROP_COLUMNS,)
        and (
            not core.any() or ((core >= 1) & (4 * core <= np.array([x, y, z]) * BRICK + 1e-6)).all()
        )
        and 0.1 <= marching.step <= 2
        and -20 <= marching.faintest <= 0
        and 0 <= marching.opaque < 0.5
        and 0 <= marching.glaze < math.inf
        and not (placement.frustum and core.any())
        and places.shape == (len(cells), 3)
        and cells.shape[1] == BRICK**3
        and bool(((places >= 0) & (places < torch.tensor([x, y, z]))).all())
        and stored["decoder"].shape == (decoder.weight_count(surroundings.decoder_inputs, hidden),)
    )
    if not sound:
        raise ValueError("its parts do not fit together")
    active = torch.from_numpy(cells).bool().view(-1, BRICK, BRICK, BRICK)
    grid = SparseGrid(device, placement, places.to(device.place), active.to(device.place))
    for name in ("fine", "coarse"):
        rows, codes, limits = getattr(grid.arrays, name), stored[name], stored[f"{name}_range"]
        if codes.shape != rows.shape or limits.shape != (2, rows.shape[1]):
            raise ValueError(f"its {name} grid has the wrong size")
        low, high = limits.to(device.place)
        rows.copy_(codes).mul_((high - low) / _HIGHEST_CODE).add_(low)
    if surroundings.are_reflected:
        for name, rows in (
            ("environment", surroundings.environment.rows),
            ("normals", grid.arrays.coarse[:, :3]),
        ):
            if stored[name].shape != rows.shape:
                raise ValueError(f"its {name} array has the wrong size")
            rows.copy_(stored[name])
    weights, corrections = (
        stored[key].float().to(device.place) for key in ("decoder", "corrections")
    )
    return Field(
        grid, surroundings, weights, hidden, marching, scenery, backdrop, pose_corrections,
        corrections, motion,
    )  # fmt: skip


def _proxy_from(header: dict, stored: dict[str, Tensor], device: Device) -> Proxy:
    z, y, x = map(int, header["voxels"])
    corner, voxel_size = np.array(header["corner"], float).reshape(3), float(header["voxel_size"])
    ior, rows = float(header["ior"]), stored["surfels"].float()
    band = np.unpackbits(stored["band"].numpy())[: x * y * z]
    sound = (
        min(x, y, z) > 3
        and len(band) == x * y * z <= MAX_VOXELS
        and rows.shape == (np.count_nonzero(band), 2, SURFEL_WIDTH)
        and np.isfinite(corner).all()
        and 0 < voxel_size < math.inf
        and (ior == 0 or 1 <= ior <= 4)
    )
    if not sound:
        raise ValueError("its proxy's parts do not fit together")
    marks = torch.from_numpy(band).bool().view(z, y, x)
    return replace(Proxy.of_band(device, marks, rows, corner, voxel_size), ior=ior)


def _frustum_from(stored: dict) -> Frustum:
    matrix, bounds = np.array(stored["matrix"], float), np.array(stored["bounds"], float)
    frustum = Frustum(matrix.reshape(4, 4), bounds.reshape(2, 3))
    if not (np.isfinite(bounds).all() and 0 < abs(np.linalg.det(frustum.matrix)) < math.inf):
        raise ValueError("its frustum has no volume")
    return frustum


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Codes, and each column's lowest and highest value."""
    # Reducing a wide view is many times quicker than reducing a few long columns.
    wide = rows.view(-1, 16)
    low = wide.amin(dim=0).view(-1, rows.shape[1]).amin(dim=0)
    high = wide.amax(dim=0).view(-1, rows.shape[1]).amax(dim=0)
    scale, repeats = _HIGHEST_CODE / (high - low).clamp(min=1e-12), 16 // rows.shape[1]
    shift, scale = (0.5 - low * scale).repeat(repeats), scale.repeat(repeats)
    codes = [torch.addcmul(shift, block, scale).byte() for block in wide.split(1 << 16)]
    return torch.cat(codes).view_as(rows), torch.stack([low, high])
