"""Contact sheets of images."""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from pba.images.drawing import Colour

_GAP = 4
_LINE = 17  # pixels
_MOST_IN_A_LEGEND = 60


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's font, since Pillow's own has hardly more than Latin letters."""
    from matplotlib import get_data_path  # slow to import

    return ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", 13)


def sheet(
    rows: Sequence[Sequence[Image.Image]],
    cell: int = 96,
    titles: Sequence[str] = (),
    captions: Sequence[Sequence[Sequence[str]]] = (),
) -> Image.Image:
    """Rows of images, `cell` pixels high. A row may have a title, and an image lines below it."""
    font = _font()
    margin = max((int(font.getlength(title)) + 4 * _GAP for title in titles), default=0)
    aspect = max(image.width / image.height for row in rows for image in row)
    width = round(cell * min(max(aspect, 1), 3))
    lines = max((len(list(filter(None, each))) for row in captions for each in row), default=0)
    height = cell + _GAP + lines * _LINE
    canvas = Image.new(
        "RGB", (margin + max(map(len, rows)) * (width + _GAP), len(rows) * height), "white"
    )
    pen = ImageDraw.Draw(canvas)
    for y, row in enumerate(rows):
        top = y * height
        if titles:
            pen.text((_GAP, top + cell // 2 - 8), titles[y], "black", font)
        for x, image in enumerate(row):
            left = margin + x * (width + _GAP)
            small = thumbnail(image, (width, cell))
            canvas.paste(small, (left, top))
            for number, line in enumerate(filter(None, captions[y][x]) if captions else ()):
                pen.text(
                    (left, top + small.height + number * _LINE), _cut(line, width), "black", font
                )
    return canvas


def with_legend(picture: Image.Image, legend: Sequence[tuple[str, Colour]]) -> Image.Image:
    """The picture with a legend below it, in as many lines as that takes."""
    entries = []
    left = _GAP
    top = picture.height + _GAP
    for name, colour in legend[:_MOST_IN_A_LEGEND]:
        text = _cut(name, 200)
        width = 2 * _LINE + int(_font().getlength(text))
        if left + width > picture.width and left > _GAP:
            left = _GAP
            top += _LINE
        entries.append((left, top, text, colour))
        left += width
    if not entries:
        return picture
    canvas = Image.new("RGB", (picture.width, top + _LINE + _GAP), "white")
    canvas.paste(picture)
    pen = ImageDraw.Draw(canvas)
    for left, top, text, colour in entries:
        pen.rectangle((left, top + 2, left + 12, top + 14), colour)
        pen.text((left + _LINE, top), text, "black", _font())
    return canvas


def _cut(text: str, width: int) -> str:
    """Cuts a text to one line of at most so many pixels."""
    line = " ".join(text.encode(errors="replace").decode().split())
    fitting = line[:100]
    while fitting and _font().getlength(fitting + "…") > width:
        fitting = fitting[:-1]
    return line if fitting == line else fitting + "…"


def thumbnail(image: Image.Image, box: tuple[int, int]) -> Image.Image:
    """Small images are enlarged pixel by pixel: what the network sees is not smoothed over."""
    scale = min(box[0] / image.width, box[1] / image.height)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR)
