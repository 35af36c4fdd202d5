"""A Gaussian pyramid, and the extrema of its differences: where SIFT finds its keypoints.

The pyramid holds 16-bit fixed-point numbers, of which the processor takes twice as many at a time as it does floats.
"""

import functools
import math

import numpy as np

from cbir.describe.kernels import helper, kernel

BASE_SIGMA = 1.2
_CAMERA_SIGMA = 0.5
SCALES = 3  # an octave
_LEVELS = SCALES + 3
_SMALLEST_OCTAVE = 16
_RADIUS = 4  # of the blur, which _convolve spells out
_VARIANCE_A_PASS = 2.8  # the most that a filter of that radius gives, and stays nearly Gaussian
_BORDER = 3
_MIN_CONTRAST = 1.0  # grey levels of the difference of Gaussians
_MAX_EDGE_RATIO = 10.0  # of the principal curvatures, as in Lowe's paper
_PIXELS_AN_EXTREMUM = 16  # sizes the output; no real picture has extrema so dense

_MID_GREY, _STEPS_A_GREY = 128, 120  # the sum of two pixels has to fit, with room for the rounding of every blur
_TAP_BITS = 16  # of fraction. A tap is signed, so it has to be below a half

_VECTOR = 64  # pixels that the compiled loops take at a time
_PIXELS_A_LINE = 32  # of the processor's cache
_FLAGS_A_WORD = 4
COLUMNS = 7  # of an extremum

f32 = np.float32
i16 = np.int16
i32 = np.int32


def build_pyramid(grey: np.ndarray) -> list[np.ndarray]:
    """For each octave, levels × height × width of ever more blurred pictures."""
    shapes = []
    height, width = grey.shape
    while min(height, width) >= _SMALLEST_OCTAVE:
        shapes.append((_LEVELS, height, width))
        height, width = (height + 1) // 2, (width + 1) // 2
    # One block: the allocator keeps it for the next picture, whereas many small ones cost page faults.
    ends = np.cumsum([0, *map(math.prod, shapes)])
    block = _aligned(ends[-1] + grey.size)
    spare = block[ends[-1] :]
    octaves = [block[start:end].reshape(shape) for start, end, shape in zip(ends, ends[1:], shapes, strict=False)]

    sigmas = [BASE_SIGMA * 2 ** (level / SCALES) for level in range(_LEVELS)]
    line = _aligned(grey.shape[1] + 2 * _RADIUS, _RADIUS)
    for number, levels in enumerate(octaves):
        between = spare[: levels[0].size].reshape(levels[0].shape)
        if number == 0:
            levels[1] = grey
            levels[1] -= _MID_GREY
            levels[1] *= _STEPS_A_GREY
            _blur(levels[1], between, levels[0], BASE_SIGMA**2 - _CAMERA_SIGMA**2, line)
        else:
            levels[0] = octaves[number - 1][SCALES, ::2, ::2]
        for level in range(1, _LEVELS):
            _blur(levels[level - 1], between, levels[level], sigmas[level] ** 2 - sigmas[level - 1] ** 2, line)
    return octaves


def _aligned(count: int, first: int = 0) -> np.ndarray:
    """Pixels, of which number `first` starts a cache line. A vector that straddles two lines costs two loads."""
    block = np.empty(count + _PIXELS_A_LINE, i16)
    start = -(block.ctypes.data // block.itemsize + first) % _PIXELS_A_LINE
    return block[start : start + count]


def _blur(source: np.ndarray, between: np.ndarray, target: np.ndarray, variance: float, line: np.ndarray) -> None:
    passes, taps = _blur_taps(variance)
    for left in reversed(range(passes)):
        result = between if left % 2 else target
        _convolve(source, result, taps, line)
        source = result


@functools.cache
def _blur_taps(variance: float) -> tuple[int, np.ndarray]:
    """How many passes give this variance, and half of one pass's filter, which is widened for its cut-off tails."""
    passes, steps = math.ceil(variance / _VARIANCE_A_PASS), np.arange(-_RADIUS, _RADIUS + 1)
    width = variance / passes
    for _ in range(20):
        bell = np.exp(-0.5 * steps**2 / width)
        width *= variance / passes / np.average(steps**2, weights=bell)
    taps = np.rint(bell[_RADIUS:] / bell.sum() * 2**_TAP_BITS)
    taps[0] = 2**_TAP_BITS - 2 * taps[1:].sum()
    return passes, taps.astype(i16)


@kernel
def _convolve(source: np.ndarray, target: np.ndarray, taps: np.ndarray, line: np.ndarray) -> None:
    """Nine taps down, into the line, and then across, with mirrored edges. One fixed length beats OpenCV's filters."""
    height, width = source.shape
    k0, k1, k2, k3, k4 = taps[0], taps[1], taps[2], taps[3], taps[4]
    inner, last = line[4:], height - 1
    for y in range(height):
        u1, u2, u3, u4 = abs(y - 1), abs(y - 2), abs(y - 3), abs(y - 4)
        d1, d2 = last - abs(last - y - 1), last - abs(last - y - 2)
        d3, d4 = last - abs(last - y - 3), last - abs(last - y - 4)
        for x in range(width):
            inner[x] = (
                _times(k0, source[y, x]) + _times(k1, source[u1, x] + source[d1, x])
                + _times(k2, source[u2, x] + source[d2, x]) + _times(k3, source[u3, x] + source[d3, x])
                + _times(k4, source[u4, x] + source[d4, x]) + 2
            )  # fmt: skip
        for i in range(1, 5):
            line[4 - i], line[width + 3 + i] = line[4 + i], line[width + 3 - i]
        for x in range(width):
            target[y, x] = (
                _times(k0, line[x + 4]) + _times(k1, line[x + 3] + line[x + 5])
                + _times(k2, line[x + 2] + line[x + 6]) + _times(k3, line[x + 1] + line[x + 7])
                + _times(k4, line[x] + line[x + 8]) + 3
            )  # fmt: skip


@helper
def _times(tap: i16, value: int) -> i16:
    """It rounds down, so ten lose 5 on average, which the caller adds back. The casts make it one instruction."""
    return i16(i32(i32(i16(value)) * i32(tap)) >> _TAP_BITS)


def find_extrema(levels: np.ndarray, unit: float) -> np.ndarray:
    """Rows of x, y, fractional level, contrast and `Detection.shape`. The least contrast is counted in the `unit`."""
    _, height, width = levels.shape
    points = np.empty((height * width // _PIXELS_AN_EXTREMUM, COLUMNS), f32)
    # Rows are padded to whole vectors, as the leftover pixels would take as long as all the others.
    padded = math.ceil((width - 2 * _BORDER) / _VECTOR) * _VECTOR
    shape = 3, _LEVELS - 1, padded + _PIXELS_A_LINE
    differences = _aligned(math.prod(shape), _BORDER).reshape(shape)
    differences.fill(0)
    flags = np.zeros(padded, i16)  # as wide as the values, so that no vector has to be narrowed
    least = i16(_MIN_CONTRAST * unit * _STEPS_A_GREY)
    return points[: _scan(levels, least, differences, flags, flags.view(np.uint64), points)]


@kernel
def _scan(
    levels: np.ndarray, least: i16, ring: np.ndarray, flags: np.ndarray, words: np.ndarray, out: np.ndarray
) -> int:
    """Find extrema row by row. `ring` holds the last three rows of differences, so they stay in cache."""
    _, height, width = levels.shape
    count = 0
    for y in range(_BORDER - 1, height - _BORDER + 1):
        above, here, below = ring[(y + 1) % 3], ring[(y + 2) % 3], ring[y % 3]
        for level in range(_LEVELS - 1):
            for x in range(width):
                below[level, x] = levels[level + 1, y, x] - levels[level, y, x]
        if y <= _BORDER:
            continue
        for level in range(1, SCALES + 1):
            # A branch-free test against six neighbours rules out nearly every pixel. Of equals, the first counts.
            for i in range(len(flags)):
                x = i + _BORDER
                value = here[level, x]
                up, left, finer = above[level, x], here[level, x - 1], here[level - 1, x]
                down, right, coarser = below[level, x], here[level, x + 1], here[level + 1, x]
                flags[i] = (
                    (value > least) & (value > up) & (value > left) & (value > finer)
                    & (value >= down) & (value >= right) & (value >= coarser)
                ) | (
                    (value < -least) & (value < up) & (value < left) & (value < finer)
                    & (value <= down) & (value <= right) & (value <= coarser)
                )  # fmt: skip
            for word in range(len(words)):
                if words[word]:
                    for i in range(_FLAGS_A_WORD * word, _FLAGS_A_WORD * (word + 1)):
                        if flags[i] and i < width - 2 * _BORDER and count < len(out):
                            count += _refine(above, here, below, level, y - 1, i + _BORDER, out[count])
    return count


@helper
def _refine(above: np.ndarray, here: np.ndarray, below: np.ndarray, s: int, y: int, x: int, out: np.ndarray) -> int:
    """Fit a quadratic around an extremum and write its peak. Returns 0 for none, or one on an edge."""
    value = here[s, x]
    for column in range(x - 1, x + 2, 2):
        if value * (value - above[s, column]) <= 0 or value * (value - below[s, column]) < 0:
            return 0
    dxx = here[s, x + 1] + here[s, x - 1] - 2 * value
    dyy = below[s, x] + above[s, x] - 2 * value
    dxy = (below[s, x + 1] - below[s, x - 1] - above[s, x + 1] + above[s, x - 1]) / 4
    determinant = dxx * dyy - dxy * dxy
    if (dxx + dyy) ** 2 * _MAX_EDGE_RATIO >= (_MAX_EDGE_RATIO + 1) ** 2 * determinant:
        return 0
    for level in range(s - 1, s + 2, 2):
        for column in range(x - 1, x + 2):
            if (
                value * (value - above[level, column]) < 0
                or value * (value - here[level, column]) < 0
                or value * (value - below[level, column]) < 0
            ):
                return 0
    dx, dy = (here[s, x + 1] - here[s, x - 1]) / 2, (below[s, x] - above[s, x]) / 2
    shift_x, shift_y = (dxy * dy - dyy * dx) / determinant, (dxy * dx - dxx * dy) / determinant
    if shift_x * shift_x + shift_y * shift_y > 2:
        return 0
    out[0] = x + shift_x
    out[1] = y + shift_y
    dss = here[s + 1, x] + here[s - 1, x] - 2 * value
    out[2] = s - (here[s + 1, x] - here[s - 1, x]) / (2 * dss)
    out[3] = abs(value) / _STEPS_A_GREY
    out[4], out[5], out[6] = 4 * determinant / (dxx + dyy) ** 2, -(dxx + dyy) / value, -dss / value
    return 1
