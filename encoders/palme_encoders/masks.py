"""Instance masks: an image of object numbers, with 0 for the background."""

import numpy as np
from numpy.typing import ArrayLike

from palme_encoders.errors import InputError


def read_masks(masks: ArrayLike, shape: tuple[int, ...], objects: int) -> np.ndarray:
    masks = np.asarray(masks)
    if masks.shape != shape or masks.dtype.kind not in "iu":
        raise InputError(
            f"Masks are whole numbers, one for each pixel {shape}, not {masks.dtype} of shape {masks.shape}."
        )
    if not 0 <= masks.min() <= masks.max() <= objects:
        raise InputError(
            f"This model takes masks from 0 (the background) to {objects}; "
            f"these run from {masks.min()} to {masks.max()}."
        )
    return masks
