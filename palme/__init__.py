"""PaLM-E: a decoder that reads sentences of text and observations."""

from palme.checkpoints import load, save
from palme.decoder import PRESETS, DecoderConfig, count_parameters
from palme.decoding import Generation
from palme.model import Model
from palme.network import ModelConfig
from palme.sentences import Sentence, interleave
from palme.tokenizer import Tokenizer
from palme_encoders.errors import InputError
from palme_encoders.objects import Detections, ObjectsConfig
from palme_encoders.state import State, StateConfig
from palme_encoders.vit import ViTConfig

__all__ = [
    "PRESETS",
    "DecoderConfig",
    "Detections",
    "Generation",
    "InputError",
    "Model",
    "ModelConfig",
    "ObjectsConfig",
    "Sentence",
    "State",
    "StateConfig",
    "Tokenizer",
    "ViTConfig",
    "count_parameters",
    "interleave",
    "load",
    "save",
]
