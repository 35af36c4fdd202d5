"""The pyramid's fixed-point arithmetic."""

import cv2
import numpy as np
import pytest

from cbir.describe.features import scale_space
from cbir.describe.features.scale_space import BASE_SIGMA, SCALES, build_pyramid
from tests.support import painting


def in_grey(levels):
    return levels / scale_space._STEPS_A_GREY + scale_space._MID_GREY


def test_each_level_is_the_gaussian_blur_of_its_sigma():
    grey = cv2.GaussianBlur(np.asarray(painting(0).convert("L")), (0, 0), 2)
    for number, level in enumerate(build_pyramid(grey)[0]):
        sigma = np.sqrt((BASE_SIGMA * 2 ** (number / SCALES)) ** 2 - 0.5**2)
        error = in_grey(level) - cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma)
        assert abs(error.mean()) < 0.03 and error.std() < 0.05


@pytest.mark.parametrize("ground", [0, 255])
def test_black_and_white_do_not_overflow_in_the_deepest_octave(ground):
    grey = np.full((1920, 1920), ground, np.uint8)
    grey[:100, :100] = 255 - ground
    for levels in map(in_grey, build_pyramid(grey)):
        assert levels.min() > -1 and levels.max() < 256
        assert abs(levels[:, -1, -1] - ground).max() < 1
