"""Boxes and their captions on a picture."""

import numpy as np
import pytest
from PIL import Image

from pba.images.drawing import Outline, outlined

RED = (255, 0, 0)
GREEN = (0, 255, 0)
BLACK = Image.new("RGB", (200, 200))


def ink(outlines, channel):
    """The pixels that the captions of one colour cover."""
    bare = [each._replace(caption="") for each in outlines]
    drawn = np.array(outlined(BLACK, outlines))[..., channel]
    return (drawn > 0) & (drawn != np.array(outlined(BLACK, bare))[..., channel])


def test_the_captions_of_two_boxes_in_one_place_stand_apart():
    first = Outline([50, 50, 150, 150], RED, "king 90%")
    second = Outline([52, 51, 150, 150], GREEN, "jack 30%")
    red = ink([first, second], 0)
    green = ink([first, second], 1)
    assert np.array_equal(red, ink([first], 0))
    assert green.sum() > 0.8 * ink([second], 1).sum()
    assert not (red.any(1) & green.any(1)).any()


@pytest.mark.parametrize("corners", [[190, 50, 200, 60], [50, 0, 60, 5], [50, 195, 60, 200]])
def test_a_caption_at_the_edge_stays_in_the_picture(corners):
    in_the_middle = ink([Outline([50, 50, 60, 60], RED, "queen 55%")], 0).sum()
    assert ink([Outline(corners, RED, "queen 55%")], 0).sum() > 0.8 * in_the_middle
