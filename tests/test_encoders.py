import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image
from scipy.stats import norm

from palme import InputError, Instances, ObjectViTConfig, State, StateConfig, ViTConfig
from palme_encoders.convolution import Convolution, ConvolutionConfig
from palme_encoders.images import read_image
from palme_encoders.pooling import TokenLearner


@pytest.mark.parametrize("size", [None, (16, 8), (8, 4)])
def test_every_route_gives_the_same_tensor(images, tmp_path, size):
    frame = images[0]
    Image.fromarray(frame).save(path := tmp_path / "frame.png")
    expected = frame if size != (8, 4) else frame.reshape(4, 2, 8, 2, 3).mean((1, 3))
    routes = frame, frame / 255, (frame / 255).astype("f"), frame.astype(int), jax.numpy.asarray(frame), path
    for image in (*routes, Image.fromarray(frame)):
        np.testing.assert_array_equal(read_image(image, size), read_image(frame, size))
        np.testing.assert_allclose(read_image(image, size), expected, atol=1)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.full((4, 4, 3), 200.0), "0 to 1"),
        (np.full((4, 4, 3), np.nan), "nan"),
        (np.full((4, 4, 3), -1), "0 to 255"),
        (np.zeros((3, 8, 8), np.uint8), "channels last"),
        (np.zeros((0, 8, 3), np.uint8), "channels last"),
    ],
)
def test_unusable_arrays(array, message):
    with pytest.raises(InputError, match=message):
        read_image(array)


def palette_image():
    image = Image.new("P", (4, 2), 1)
    image.putpalette([0, 0, 0, 10, 200, 30])
    return image


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (4, 2), 77), "grey.png", (77, 77, 77)),
        (Image.new("1", (4, 2), 1), "bilevel.png", (255, 255, 255)),
        (Image.new("RGBA", (4, 2), (255, 0, 0, 0)), "clear.png", (255, 255, 255)),
        (Image.new("RGBA", (4, 2), (0, 0, 255, 128)), "half.png", (127, 127, 255)),
        (Image.new("LA", (4, 2), (0, 0)), "grey-clear.png", (255, 255, 255)),
        (palette_image(), "palette.png", (10, 200, 30)),
        (Image.new("CMYK", (4, 2), (0, 255, 255, 0)), "print.tiff", (255, 0, 0)),
        (Image.new("I;16", (4, 2), 100 * 257), "deep.png", (100, 100, 100)),
    ],
)
def test_image_modes(tmp_path, image, name, colour):
    image.save(tmp_path / name)
    for route in (image, tmp_path / name):
        np.testing.assert_array_equal(read_image(route), np.broadcast_to(colour, (2, 4, 3)))


def test_exif_rotation(tmp_path, images):
    exif = Image.Exif()
    exif[0x0112] = 6  # stored turned a quarter to the left
    Image.fromarray(np.rot90(images[0])).save(path := tmp_path / "turned.png", exif=exif)
    with Image.open(path) as opened:
        for route in (path, opened):
            np.testing.assert_array_equal(read_image(route), images[0])


def test_unreadable_files_are_named(tmp_path, images):
    Image.fromarray(images[0]).save(cut := tmp_path / "cut.png")
    cut.write_bytes(cut.read_bytes()[:100])
    (text := tmp_path / "text.png").write_text("not a picture")
    for path in (cut, text, tmp_path / "absent.png", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_image(path)


@pytest.mark.parametrize(
    ("kernel", "stride"), [((2, 2), 2), ((4, 4), 2), ((3, 3), 2), ((5, 1), 1), ((5, 4), 4)]
)
def test_convolution_matches_xla(kernel, stride):
    layer = Convolution(3, ConvolutionConfig(channels=5, kernel=kernel, stride=stride), nnx.Rngs(0))
    x = np.random.default_rng(0).normal(size=(2, 8, 12, 3)).astype("f")
    weights = layer.dense.kernel[...].reshape(*kernel, 3, 5)
    expected = jax.lax.conv_general_dilated(
        x, weights, (stride,) * 2, "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(layer(x), expected, atol=1e-5)


def test_a_dimension_that_never_varied_stays_bounded():
    encoder = StateConfig(features=2).build(8, nnx.Rngs(0))
    encoder.fit(State([value, 0.1]) for value in range(10))
    np.testing.assert_allclose(encoder.mean[...], [4.5, 0.1])
    same, nudged, wild = encoder(
        np.stack([encoder.prepare(State([4.5, v])) for v in (0.1, 0.1001, 1e9)])
    ).tokens
    np.testing.assert_allclose(same, nudged, atol=1e-3)
    assert np.abs(wild).max() < 50


@pytest.mark.parametrize("values", [[1, 2], [[1, 2, 3]] * 5, [1, 2, np.nan]])
def test_unusable_states(toy, values):
    with pytest.raises(InputError, match="state"):
        toy.logits([State(values)])


def test_token_learner_against_numpy():
    pool, random = TokenLearner(6, 3, nnx.Rngs(0)), np.random.default_rng(0)
    features, positions = random.normal(size=(2, 10, 6)), random.normal(size=(10, 6))
    x = features + positions
    hidden = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True) @ np.asarray(pool.hidden.kernel[...])
    scores = np.exp(hidden * norm.cdf(hidden) @ np.asarray(pool.scores.kernel[...]))
    expected = np.einsum("npt,npw->ntw", scores / scores.sum(1, keepdims=True), x)
    np.testing.assert_allclose(pool(features, positions), expected, atol=2e-3)


def test_an_objects_token_depends_only_on_the_pixels_under_its_mask():
    encoder, random = ObjectViTConfig(objects=4).build(8, nnx.Rngs(0)), np.random.default_rng(0)
    image, other = random.integers(0, 256, (2, 20, 30, 3), np.uint8)
    masks = np.zeros((20, 30), int)
    masks[:7, :5], masks[12:, 22:] = 1, 3

    def encode(image, masks):
        return encoder(encoder.prepare(Instances(image, masks))[None])

    tokens, valid = encode(image, masks)
    assert valid.tolist() == [[True, False, True, False]]
    changed = encode(np.where(masks[..., None] == 3, image, other), masks).tokens
    assert np.isclose(tokens, changed, atol=1e-5).all(-1)[0, ::2].tolist() == [False, True]
    moved = encode(*(np.roll(array, -4, 1) for array in (image, masks * (masks == 3)))).tokens
    assert not np.allclose(tokens[0, 2], moved[0, 2], atol=0.01)
    with pytest.raises(InputError, match=r"one for each pixel \(20, 30\)"):
        encode(image, masks.T)


def test_a_foreground_vit_sees_an_objects_colour_and_not_its_floors():
    encoder = ViTConfig(image_size=(32, 32), foreground=True, layers=0).build(8, nnx.Rngs(0))
    frames = np.zeros((3, 32, 32, 3), np.uint8) + np.uint8(
        [[[[60, 90, 60]]], [[[120, 150, 120]]], [[[120, 150, 120]]]]
    )
    frames[:2, 9:15, 9:15], frames[2, 9:15, 9:15] = (150, 20, 20), (210, 80, 80)
    on_dark, on_light, with_the_same_contrast = encoder(frames).tokens
    np.testing.assert_allclose(on_dark, on_light, atol=1e-5)
    assert abs(on_dark - with_the_same_contrast).max() > 0.05
