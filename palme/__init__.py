"""PaLM-E: a decoder that reads sentences of text and observations."""

from palme.checkpoints import load, load_osrt, save, tower
from palme.decoder import PRESETS, DecoderConfig, count_parameters
from palme.decoding import Generation
from palme.model import Model
from palme.network import ModelConfig
from palme.sentences import Numbered, Sentence, interleave
from palme.tokenizer import Tokenizer
from palme_encoders.encoder import Encoded, Encoder, EncoderConfig
from palme_encoders.errors import InputError
from palme_encoders.object_vit import Instances, ObjectViTConfig
from palme_encoders.objects import Detections, ObjectsConfig
from palme_encoders.osrt.encoder import SlotsConfig, Views
from palme_encoders.state import State, StateConfig
from palme_encoders.tiles import Tile
from palme_encoders.vit import TokenLearnerConfig, ViTConfig

__all__ = [
    "PRESETS",
    "DecoderConfig",
    "Detections",
    "Encoded",
    "Encoder",
    "EncoderConfig",
    "Generation",
    "InputError",
    "Instances",
    "Model",
    "ModelConfig",
    "Numbered",
    "ObjectViTConfig",
    "ObjectsConfig",
    "Sentence",
    "SlotsConfig",
    "State",
    "StateConfig",
    "Tile",
    "TokenLearnerConfig",
    "Tokenizer",
    "ViTConfig",
    "Views",
    "count_parameters",
    "interleave",
    "load",
    "load_osrt",
    "save",
    "tower",
]
