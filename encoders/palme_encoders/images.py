"""Any image that a user brings, as upright 8-bit RGB."""

from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageOps

from palme_encoders.errors import InputError

MAX_PIXELS = 80_000_000
IMAGE_TYPES = (np.ndarray, jax.Array, Image.Image, Path)


def read_image(image: np.ndarray | Image.Image | Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """Height × width × 3 bytes, resized to `size` (width, height). Transparent parts become white."""
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and size and image.shape == (*size[::-1], 3):
        return image
    try:
        if isinstance(image, Path):
            with Image.open(image) as opened:
                picture = _upright_rgb(opened)
        else:
            picture = _upright_rgb(
                image if isinstance(image, Image.Image) else _from_array(np.asarray(image))
            )
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        name = f" {image}" if isinstance(image, Path) else ""
        raise InputError(
            f"Cannot read the image{name}: {getattr(error, 'strerror', None) or error}"
        ) from None
    return np.asarray(picture.resize(size, Image.Resampling.BOX) if size else picture)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(
            f"An image array is height × width, with 1, 3 or 4 channels last, not {array.shape}."
        )
    white = 65535 if array.dtype == np.uint16 else 255 if array.dtype.kind in "iu" else 1
    if not 0 <= array.min() <= array.max() <= white:
        raise InputError(
            f"A {array.dtype} image must hold values from 0 to {white}; "
            f"this one runs from {array.min()} to {array.max()}."
        )
    return Image.fromarray(np.rint(array * (255 / white)).astype(np.uint8))


def _upright_rgb(picture: Image.Image) -> Image.Image:
    if picture.width * picture.height > MAX_PIXELS:
        raise InputError(
            f"The image has {picture.width} × {picture.height} pixels; the limit is {MAX_PIXELS:,}."
        )
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips these to 255
        array = np.asarray(picture)
        picture = _from_array(array if picture.mode == "F" else array.astype(np.uint16))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
