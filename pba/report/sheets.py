"""Contact sheets of images."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

_GAP = 4


def sheet(
    rows: Sequence[Sequence[Image.Image]], cell: int = 96, titles: Sequence[str] = ()
) -> Image.Image:
    """Rows of images, `cell` pixels high, each row with an optional title at its left."""
    font = ImageFont.load_default(14)
    margin = max((int(font.getlength(title)) + 4 * _GAP for title in titles), default=0)
    aspect = max(image.width / image.height for row in rows for image in row)
    width = round(cell * min(max(aspect, 1), 3))
    size = (margin + max(map(len, rows)) * (width + _GAP), len(rows) * (cell + _GAP))
    canvas = Image.new("RGB", size, "white")
    for y, row in enumerate(rows):
        top = y * (cell + _GAP)
        if titles:
            ImageDraw.Draw(canvas).text((_GAP, top + cell // 2 - 8), titles[y], "black", font)
        for x, image in enumerate(row):
            canvas.paste(thumbnail(image, (width, cell)), (margin + x * (width + _GAP), top))
    return canvas


def thumbnail(image: Image.Image, box: tuple[int, int]) -> Image.Image:
    """Small images are enlarged pixel by pixel: what the network sees is not smoothed over."""
    scale = min(box[0] / image.width, box[1] / image.height)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR)
