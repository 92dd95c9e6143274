"""The memory that the kernels share, and the constants that are compiled into them.

A *cell* is a cube of the fine grid with a vertex at each corner. A *brick* is BRICK^3 cells, and
is one cell of the coarse grid. A *row* holds the values of one vertex. A *tile* is TILE^2 pixels.
Positions and ray distances are in cell edges, from the grid's lowest corner.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ....compute.jit import BRICK, Array

BRICK_SIDE = BRICK + 1  # vertices along an edge
LINE = 16  # floats in a cache line
FINE_WIDTH = 4  # log-density, then features
COARSE_WIDTH = 16
OPACITY = COARSE_WIDTH  # a ray's features are: coarse, opacity, fine
FEATURES = COARSE_WIDTH + FINE_WIDTH
LEVELS, TEXEL_WIDTH = 4, 4  # of the environment map
REFRACTED_LEVELS = 2  # more, in a field that has a proxy
SIDE, FIRST_ROW, IS_STRAIGHT = 0, 1, 2  # columns of its levels
# The decoder's inputs are: features, direction, FACING, a constant, and any environment features.
FACING, PLAIN_INPUTS, DECODER_OUTPUTS = 38, 40, 8  # multiples of 8 suit a GPU's matrix units
REFLECTING_INPUTS = PLAIN_INPUTS + LEVELS * TEXEL_WIDTH
# With a proxy, what the mirrored and the refracted ray meet: a colour and a 1, or zeros.
MIRRORED_INPUT = REFLECTING_INPUTS + REFRACTED_LEVELS * TEXEL_WIDTH
REFRACTED_INPUT, DECODER_INPUTS = MIRRORED_INPUT + 4, MIRRORED_INPUT + 8
# Columns of a surfel, after its signed distance. VARIATION is the variance of colour with the view.
SURFEL_NORMAL, SURFEL_COLOUR, VARIATION, SURFEL_WIDTH = 1, 4, 7, 8
DEPTH_OUTPUT = 3  # after RGB: from the field's surface to the true one, in DEPTH_UNITs
GLAZE_OUTPUT = 4
NO_TILE = -1  # fills up the last batch of a frame

EMPTY, ACTIVE, SEEN = 0, 1, 2  # states of a cell
# Columns of a ray. It starts at its first sample, which is OFFSET away from the camera.
ORIGIN, DIRECTION, LENGTH, OFFSET, COSINE, TRUE_DISTANCE = 0, 3, 6, 7, 8, 9
# A frustum warps it: a distance s in the grid is s * STRETCH / (1 - s * BEND) in the scene, and
# its direction there is VIEW.
STRETCH, BEND, VIEW = 10, 11, 12
# How it goes on from the surface: a direction and 1 if it reaches the environment, or else the
# point of a proxy that it meets, 0, and that point's layer.
MIRRORED, ONWARD, RAY_COLUMNS = 16, 21, 28
# Columns of a target, after its RGBA. Colours are compared on the RGB at BACKGROUND.
IMPORTANCE_WEIGHT, BACKGROUND, ALPHA_TRUST, NORMAL, TARGET_COLUMNS = 4, 5, 8, 9, 12
# Columns of a camera's corrections, three each.
GAIN, TURN, SHIFT, CORRECTIONS = 0, 3, 6, 9
BACKDROP_COLUMNS = 6  # a direction, then a colour
# Columns of a recorded sample, after its fine values with the optical depth in place of density.
DISTANCE, BRICK_ID, WEIGHT, LOG_DENSITY, SAMPLE_COLUMNS = range(FINE_WIDTH, FINE_WIDTH + 5)
# Entries of the uniforms, which change during training without a new launch.
STEP, FAINTEST, OPAQUE, DEPTH_UNIT, SKY_DISTANCE = range(5)
DEPTH_WEIGHT, BEHIND_WEIGHT, SPREAD_WEIGHT, REGULARISER_REACH, DEPTH_FIT, LR_SCALE = range(5, 11)
NORMAL_WEIGHT, SMOOTHING, GLAZE, UNIFORMS = range(11, 15)


class Grid(NamedTuple):
    bricks: Array  # (Z, Y, X) int32: a brick's id, or minus the distance in bricks to the nearest
    cells: Array  # (bricks, BRICK^3) uint8
    fine_rows: Array  # (bricks, BRICK_SIDE^3) int32; row 0 stands in for absent vertices
    coarse_rows: Array  # (bricks, 8) int32
    fine: Array  # (rows, FINE_WIDTH)
    coarse: Array  # (rows, COARSE_WIDTH)
    core: tuple[Any, ...]  # see `contraction`


class Environment(NamedTuple):
    rows: Array  # (rows, TEXEL_WIDTH): each level's (side + 1)^2 vertices, row by row
    levels: Array  # (levels, 3) int32


class Surfels(NamedTuple):
    clearance: Array  # (Z, Y, X) / BRICK, uint8: in bricks, to the nearest that has a row
    voxels: Array  # (Z, Y, X) int32: a row, or -1
    rows: Array  # (rows, 2, SURFEL_WIDTH): where two meet, the surface that faces up, then down


class Traces(NamedTuple):
    """What marching yields for each ray."""

    features: Array  # (rays, FEATURES): sums weighted by each sample's share of the ray
    surface: Array  # (rays,): ray distance at which half the light is stopped, or -1
    spread: Array  # (rays,): standard deviation of the ray distance at which light is stopped
    samples: Array  # (rays, capacity, SAMPLE_COLUMNS); capacity is 0 outside training
    counts: Array  # (rays,) int32: samples recorded
    spans: Array  # (rays, 4) int32: lowest and highest fine row, then coarse row


class Gradient(NamedTuple):
    values: Array  # shaped like the rows it belongs to
    touched: Array  # (lines,) uint8


class Tiles(NamedTuple):
    places: Array  # (tiles, 3) int32: camera, then x and y of the first pixel
    starts: Array  # (tiles,): a ray distance before which the tile sees nothing, or -1 if never
