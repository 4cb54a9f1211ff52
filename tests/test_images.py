import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as F

import pba

RGBA = Image.fromarray(np.random.default_rng(0).integers(256, size=(7, 9, 4), dtype=np.uint8))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "CMYK"])
def test_modes_round_trip_and_match_torchvision(mode):
    image = RGBA.convert(mode)
    tensor = pba.to_tensor(image)
    assert torch.equal(
        tensor.byte(),
        (F.pil_to_tensor(image) != 0).byte() if mode == "1" else F.pil_to_tensor(image),
    )
    back = pba.to_pil(tensor, "CMYK" if mode == "CMYK" else None)
    assert (back.mode, back.tobytes()) == (mode, image.tobytes())
    if mode not in ("1", "CMYK"):
        assert back == F.to_pil_image(tensor)


def test_a_palette_gives_its_colours():
    image = RGBA.convert("RGB").quantize(8)
    tensor = pba.to_tensor(image)
    assert torch.equal(tensor, F.pil_to_tensor(image.convert("RGB")))
    assert torch.equal(pba.to_tensor(pba.to_pil(tensor, "P")), tensor)


@pytest.mark.parametrize("order", ["<u2", ">u2"])
def test_sixteen_bits_survive(order):
    values = np.linspace(0, 65535, 30).astype(order).reshape(5, 6)
    tensor = pba.to_tensor(Image.fromarray(values))
    assert tensor[0].tolist() == values.tolist()
    assert pba.to_pil(tensor).mode == "I;16"
    assert np.array(pba.to_pil(tensor)).tolist() == values.tolist()


def test_arrays_floats_and_devices():
    array = np.array(RGBA)[::-1]
    assert np.array_equal(pba.to_tensor(array).permute(1, 2, 0), array)
    assert np.array_equal(pba.to_pil(array / 255), array)
    assert np.array_equal(pba.to_pil((pba.to_tensor(array) / 255).requires_grad_()), array)
    assert pba.to_pil(pba.to_tensor(np.zeros((4, 2, 3), np.uint8))).size == (2, 4)
    assert pba.to_tensor(array, device="meta").is_meta
    assert pba.to_tensor(np.zeros((3, 2, 4), np.uint8), layout="HWC").shape == (4, 3, 2)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (torch.zeros(3, 8, 3), "layout="),
        (torch.zeros(8, 8, 8), "1 to 4 channels"),
        (torch.zeros(2, 3, 8, 8), "one image"),
        (torch.full((3, 8, 8), 200.0), "0 to 1"),
        (torch.full((3, 8, 8), -0.5), "0 to 1"),
        (torch.zeros(3, 8, 8, dtype=torch.int64), "ambiguous"),
    ],
)
def test_the_ambiguous_is_refused(image, message):
    with pytest.raises(pba.PBAError, match=message):
        pba.to_pil(image)
