"""The pictures of a policy show what a training would see."""

import numpy as np
import pytest
from PIL import Image

import pba
from pba.report.previews import Previews


@pytest.mark.parametrize(("dtype", "is_grey"), [(np.uint16, True), (np.uint8, False)])
def test_noise_has_colour_only_on_images_that_train_as_rgb(tmp_path, dtype, is_grey):
    rng = np.random.default_rng(0)
    for number in range(4):
        path = tmp_path / "ab"[number % 2] / f"{number}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(rng.integers(np.iinfo(dtype).max, size=(16, 16), dtype=dtype)).save(path)
    previews = Previews.of_data(str(tmp_path))
    clean = np.stack(previews.under(pba.Policy()))
    noisy = np.stack(previews.under(pba.Policy(noise=0.2, share=1)))
    assert (noisy != clean).any()
    assert (noisy[..., 0] == noisy[..., 2]).all() == is_grey
