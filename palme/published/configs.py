"""Each supported architecture as a configuration of our decoder or tower."""

from typing import Any

from palme.decoder import DecoderConfig
from palme.network import ModelConfig
from palme.published.fields import Fields
from palme.published.files import CONFIG, Files
from palme_encoders.errors import InputError
from palme_encoders.tower import TowerConfig

PAIR, _LLAMA = "idefics3", "llama"
_TOWERS = ("siglip", "siglip_vision_model", "dinov2", "vit", PAIR)
_ACTIVATIONS = {"gelu": "gelu", "gelu_pytorch_tanh": "gelu-tanh", "gelu_new": "gelu-tanh"}
_BILINEAR, _BICUBIC, _LANCZOS = 2, 3, 1
_PREPROCESSOR = "preprocessor_config.json"


def _fields(files: Files, supported: tuple[str, ...], role: str) -> tuple[str, Fields]:
    fields = Fields(files.json(CONFIG), f"{files.name}/{CONFIG}")
    if (kind := fields.get("model_type")) not in supported:
        hint = " It is a vision tower: give it to a model as an encoder." * (kind in _TOWERS)
        raise InputError(
            f"{files.name} has the architecture {kind!r}, and a {role} must be one of "
            f"{', '.join(supported)}.{hint}"
        )
    return kind, fields


def model_config(files: Files) -> ModelConfig:
    """A language model, or a language model with the tower that it was trained to read."""
    kind, fields = _fields(files, (_LLAMA, PAIR), "model")
    tied = fields.get("tie_word_embeddings", False)
    if kind == _LLAMA:
        return ModelConfig(decoder=_llama(fields, tied, files.name), base=files.base)
    decoder = _llama(fields.table("text_config"), tied, files.name)
    tower = tower_config(files, fields.get("scale_factor", 2), aligned=True)
    fields.finish("vision_config", "image_token_id", "vocab_size")
    return ModelConfig(decoder=decoder, encoders={"image": tower}, base=files.base)


def _llama(fields: Fields, tied: bool, name: str) -> DecoderConfig:
    fields.only(model_type=_LLAMA, hidden_act="silu", rope_scaling=None)
    rope = fields.table("rope_parameters")
    rope.only(rope_type="default")
    width, heads = fields.get("hidden_size", 4096), fields.get("num_attention_heads", 32)
    values = {
        "layers": fields.get("num_hidden_layers", 32),
        "width": width,
        "heads": heads,
        "head_size": fields.get("head_dim") or width // heads,
        "vocabulary": fields.get("vocab_size", 32_000),
        "context": fields.get("max_position_embeddings", 2048),
        "llama": {
            "hidden": fields.get("intermediate_size", 11_008),
            "key_heads": fields.get("num_key_value_heads", heads),
            "epsilon": fields.get("rms_norm_eps", 1e-6),
            "rope_base": rope.get("rope_theta", fields.get("rope_theta", 10_000)),
            "tied": tied,
        },
    }
    rope.finish()
    fields.finish("tie_word_embeddings", "perceiver_config", "pixel_shuffle_factor")
    return DecoderConfig.read(values, name)


def tower_config(files: Files, merge: int = 1, aligned: bool = False) -> TowerConfig:
    kind, fields = _fields(files, _TOWERS, "tower")
    if kind in ("siglip", PAIR):
        fields = fields.table("vision_config")
    siglip = kind not in ("vit", "dinov2")
    sizes = (1152, 16, 32) if kind == PAIR else (768, 12, 14 if kind == "dinov2" else 16)
    width, heads, patch = map(
        fields.get, ("hidden_size", "num_attention_heads", "patch_size"), sizes, strict=True
    )
    fields.only(num_channels=3, qkv_bias=True)
    activation = fields.one_of("hidden_act", ("gelu_pytorch_tanh" if siglip else "gelu", *_ACTIVATIONS))
    hidden = fields.get("intermediate_size", 3072)
    preprocessing, tiled = _preprocessing(files, kind)
    if kind == "dinov2":  # its positions are resampled to any size
        hidden = int(width * fields.get("mlp_ratio", 4))
    elif fields.get("image_size", 224) != preprocessing["side"]:
        raise InputError(f"{files.name}: image_size in {CONFIG} is not the size in {_PREPROCESSOR}.")
    values = {
        "width": width,
        "layers": fields.get("num_hidden_layers", 12),
        "heads": heads,
        "patch_size": patch,
        "class_token": not siglip,
        "style": {
            "hidden": hidden,
            "key_heads": heads,
            "activation": _ACTIVATIONS[activation],
            "norm": "layer",
            "epsilon": fields.get("layer_norm_eps", 1e-12 if kind == "vit" else 1e-6),
            "biases": True,
            "layer_scale": kind == "dinov2",
        },
        "preprocessing": preprocessing,
        "merge": merge,
        "aligned": aligned,
        "tiled": aligned and tiled,
    }
    fields.finish("image_size", "size", "max_image_size", "tie_word_embeddings")
    return TowerConfig.read(values | {"base": files.base}, files.name)


def _preprocessing(files: Files, kind: str) -> tuple[dict[str, Any], bool]:
    """Its values, and whether photographs are cut into tiles."""
    origin, stored = f"{files.name}/{_PREPROCESSOR}", files.json(_PREPROCESSOR, required=kind != PAIR)
    fields = Fields(stored or files.json("processor_config.json").get("image_processor", {}), origin)
    fields.only(do_resize=True, do_rescale=True, do_normalize=True, rescale_factor=1 / 255)
    values = {
        "resample": fields.get("resample", {"vit": _BILINEAR, PAIR: _LANCZOS}.get(kind, _BICUBIC)),
        "mean": fields.get("image_mean", [0.5] * 3),
        "deviation": fields.get("image_std", [0.5] * 3),
    }
    if kind == PAIR:
        values["side"] = fields.table("max_image_size").get("longest_edge", 364)
        values["longest_edge"] = fields.table("size").get("longest_edge", 4 * 364)
    elif fields.get("do_center_crop"):
        values["side"] = _side(fields, "crop_size")
        values["shortest_edge"] = fields.table("size").get("shortest_edge", 0)
    else:
        values["side"] = _side(fields, "size")
    tiled = kind == PAIR and fields.get("do_image_splitting", True)
    fields.finish("crop_size")
    return values, tiled


def _side(fields: Fields, name: str) -> int:
    if isinstance(size := fields.get(name, 224), int):
        return size
    square = fields.table(name)
    square.only(width=square.get("height"))
    square.finish()
    return square.get("height", 0)
