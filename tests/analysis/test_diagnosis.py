"""The diagnosis of a site, on differences that Pillow has planted."""

import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter
from site_data import pictures, stacked

from pba.analysis.site.cover import diagnose, imitated
from pba.analysis.site.looks import colours_differ
from pba.analysis.site.samples import Samples
from pba.analysis.site.traits import traits_of
from pba.policy.policy import Policy
from pba.report.site_words import diagnosis_lines

TRAINING, HELD_OUT = stacked(pictures(150, 0)), stacked(pictures(60, 1))


def diagnosed(camera, forbidden=(), seed=2, **options):
    site = stacked(pictures(50, seed, camera, **options))
    return diagnose(Samples(TRAINING, HELD_OUT, site), forbidden)


@pytest.mark.parametrize(
    ("camera", "knob", "word"),
    [
        ("blurred", "defocus", "blurrier"),
        ("blue", "borrow", "bluer"),
        ("dark", "borrow", "darker"),
        ("noisy", "noise", "noisier"),
        ("negative", "invert", "inverted"),
        ("tube", "vignetting", "darker toward the edges"),
    ],
)
def test_fifty_images_name_the_knob_and_the_look(camera, knob, word):
    found = diagnosed(camera)
    assert knob in found.levels and word in found.looks
    assert found.explained > 0.6
    assert not {"blurrier", "noisier", "bluer"} & set(found.looks) - {word}


@pytest.mark.parametrize(
    ("camera", "knob"), [("blurred", "defocus"), ("yellow", "borrow"), ("noisy", "noise")]
)
def test_a_difference_in_half_of_the_images_is_found(camera, knob):
    site = stacked(pictures(25, 2, camera) + pictures(25, 3))
    found = diagnose(Samples(TRAINING, HELD_OUT, site))
    assert knob in found.levels and found.explained > 0.5


def test_colours_are_borrowed_though_that_brings_out_a_grain():
    """At home colours are dull and grainy. At the site they are vivid, and smooth."""

    def dull(images):
        pixels = stacked([ImageEnhance.Color(image).enhance(0.2) for image in images])
        grain = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(0))
        return (pixels + 3 * grain).clamp(0, 255).byte()

    def vivid(image):
        luma, *chroma = ImageEnhance.Color(image).enhance(3).convert("YCbCr").split()
        smooth = [plane.filter(ImageFilter.GaussianBlur(1.5)) for plane in chroma]
        return Image.merge("YCbCr", [luma, *smooth]).convert("RGB")

    site = stacked([vivid(image) for image in pictures(50, 2, "blue")])
    found = diagnose(Samples(dull(pictures(150, 0)), dull(pictures(60, 1)), site))
    assert "borrow" in found.levels and found.explained > 0.6


def test_the_match_repeats_a_cast_on_other_images():
    changed = imitated(stacked(pictures(20, 9)), diagnosed("blue").match)
    assert (changed.float() - stacked(pictures(20, 9, "blue"))).abs().mean() < 4


@pytest.mark.parametrize("shapes", [("ring", "cross"), ("ring",), ("cross",)])
def test_home_is_no_other_site_whatever_its_mix_of_classes(shapes):
    for seed in range(10, 20):
        found = diagnosed("same", seed=seed, shapes=shapes)
        assert not found.differs and not found.levels
    assert "no further augmentation" in diagnosis_lines(found)[0]


def test_sketches_cannot_be_mended_and_a_cast_can():
    assert "will not mend" in diagnosis_lines(diagnosed("sketched"))[-1]
    assert "will not mend" not in " ".join(diagnosis_lines(diagnosed("blue")))


@pytest.mark.parametrize(
    ("cameras", "differ"),
    [(["dark"], False), (["tube"], False), (["blue"], True), (["blue", "yellow"], True)],
)
def test_other_light_is_told_from_other_colours(cameras, differ):
    site = stacked([image for each in cameras for image in pictures(50, 2, each)])
    assert colours_differ(TRAINING, site, Policy()) is differ


def test_other_knobs_stand_in_for_a_forbidden_one():
    assert diagnosed("dark", ["borrow"]).levels.keys() & {"borrow", "brightness"} == {"brightness"}


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (9, 7)])
@pytest.mark.parametrize("level", [0, 255])
def test_blank_and_tiny_images_have_traits_and_a_diagnosis(size, level):
    blank = torch.full((12, 3, *size), level, dtype=torch.uint8)
    assert all(values.isfinite().all() for values in traits_of(blank).values())
    assert not diagnose(Samples(blank, blank, blank)).differs
    assert diagnose(Samples(blank, blank, 255 - blank)).differs
