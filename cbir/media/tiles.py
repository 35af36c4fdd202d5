"""Cut a large picture into tiles, in which details are large enough to be described."""

import math

_TILE_SIDE = math.sqrt(4 / 3)  # of the root of the area, so that a 4:3 photo is cut into squares
_MARGIN = 0.06  # of a tile's side, shared with each neighbour, so that a detail on the border is whole in one
_LEAST_SIDE = 400  # in pixels: a smaller tile shows little that the level above it did not

LEAST_TILED_AREA = (2 * _LEAST_SIDE / _TILE_SIDE) ** 2
"""A picture with fewer pixels has no tiles."""


def tiles_of(size: tuple[int, int], levels: int) -> list[tuple[int, int, int, int]]:
    """The edges of each, the coarsest first. Each level halves their side."""
    (width, height), tiles = size, []
    for level in range(1, levels + 1):
        side = _TILE_SIDE * math.sqrt(width * height) / 2**level
        if side >= _LEAST_SIDE:
            across, down = _spans(width, side), _spans(height, side)
            tiles += [(left, top, right, bottom) for top, bottom in down for left, right in across]
    return tiles


def _spans(length: int, side: float) -> list[tuple[int, int]]:
    count = max(1, int(length / side + 0.6))  # half a tile is worth one more
    step = length / count
    return [
        (max(0, round((number - _MARGIN) * step)), min(length, round((number + 1 + _MARGIN) * step)))
        for number in range(count)
    ]
