"""Pictures of nothing, with a photograph's statistics: textured patches of all sizes that hide each other."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_SIZE = 256


def _colour(random: np.random.Generator) -> np.ndarray:
    return random.uniform(0.05, 0.95) + random.normal(0, random.uniform(0.02, 0.25), 3)


def _texture(random: np.random.Generator) -> np.ndarray:
    """Two colours, mixed by noise whose strength falls with its frequency."""
    stretch = np.exp(random.normal(0, 0.8))
    frequency = np.hypot(np.fft.fftfreq(_SIZE)[:, None] * stretch, np.fft.rfftfreq(_SIZE) / stretch)
    spectrum = np.fft.rfft2(random.normal(size=(_SIZE, _SIZE))) / (frequency + 0.004) ** random.uniform(
        0.6, 2.2
    )
    noise = np.fft.irfft2(spectrum)
    mixed = np.tanh((noise - noise.mean()) / noise.std() * random.uniform(0.2, 1.5))[..., None]
    colour = _colour(random)
    return colour + mixed * (_colour(random) - colour) / 2


def _patch(random: np.random.Generator, radius: float) -> Image.Image:
    mask, centre = Image.new("L", (_SIZE, _SIZE)), random.uniform(0, _SIZE, 2)
    reach, pen = radius * np.exp(random.normal(0, 0.5, 2)), ImageDraw.Draw(mask)
    if (kind := random.integers(3)) < 2:
        (pen.ellipse, pen.rectangle)[kind]([*(centre - reach), *(centre + reach)], 255)
    else:
        pen.polygon((centre + reach * random.normal(size=(random.integers(3, 8), 2))).ravel().tolist(), 255)
    return mask.filter(ImageFilter.GaussianBlur(random.exponential(0.8)))


def collage(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    textures = [Image.fromarray((255 * _texture(random).clip(0, 1)).astype(np.uint8)) for _ in range(8)]
    picture = textures[0].copy()
    for number in range(random.integers(3, 60)):
        picture.paste(textures[random.integers(len(textures))], mask=_patch(random, 70 / (number + 1) ** 0.6))
    return np.asarray(picture)
