"""An image as the squares that a published tower reads, resized just as its own preprocessing does."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from pydantic import Field, PositiveFloat, PositiveInt

from palme_encoders.errors import InputError
from palme_encoders.images import read_image
from palme_encoders.settings import Settings

MAX_ASPECT = 100  # of an image that is resized by its shorter side


@dataclass(frozen=True)
class Tile:
    """An image that is read as one square, even by a model that would cut a photograph into many."""

    image: Any


class Preprocessing(Settings):
    side: PositiveInt
    resample: int = Field(ge=0, le=5)  # Pillow's number for the filter
    mean: tuple[float, float, float]
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    shortest_edge: PositiveInt | None = None  # resized to this, and then the centre is cut out
    longest_edge: PositiveInt | None = None  # resized to this, and then cut into tiles

    def square(self, image: Any) -> np.ndarray:
        picture, side = Image.fromarray(read_image(image)), self.side
        if self.shortest_edge:
            if max(picture.size) > MAX_ASPECT * min(picture.size):
                raise InputError(
                    f"The image is {picture.width} × {picture.height}; "
                    f"one side may be at most {MAX_ASPECT} times the other."
                )
            width, height = (int(self.shortest_edge * edge / min(picture.size)) for edge in picture.size)
            left, top = (width - side) // 2, (height - side) // 2
            return np.asarray(
                self._resized(picture, width, height).crop((left, top, left + side, top + side))
            )
        if self.longest_edge:
            picture = self._fitted(picture, side)
        return np.asarray(self._resized(picture, side, side))

    def grid(self, image: Any) -> tuple[list[list[np.ndarray]], np.ndarray]:
        """Rows of tiles, of which there are none if one would do, and the whole image as one more."""
        picture, side = self._fitted(Image.fromarray(read_image(image)), self.longest_edge or 0), self.side
        long = math.ceil(max(picture.size) / side) * side
        columns, rows = (math.ceil(max(1, edge) / side) for edge in _in_proportion(picture, long))
        picture = self._resized(picture, columns * side, rows * side)
        tiles = [np.hsplit(row, columns) for row in np.vsplit(np.asarray(picture), rows)]
        return tiles * (rows * columns > 1), np.asarray(self._resized(picture, side, side))

    def _fitted(self, picture: Image.Image, long: int) -> Image.Image:
        sides = _in_proportion(picture, long)
        return self._resized(picture, *(edge if edge == long else max(1, edge + edge % 2) for edge in sides))

    def _resized(self, picture: Image.Image, width: int, height: int) -> Image.Image:
        return picture.resize((width, height), self.resample)


def _in_proportion(picture: Image.Image, long: int) -> tuple[int, int]:
    aspect = picture.width / picture.height
    return (long, int(long / aspect)) if aspect >= 1 else (int(long * aspect), long)
