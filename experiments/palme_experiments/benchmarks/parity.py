"""The same weights and inputs in transformers, and how far its results are from ours:

python -m palme_experiments.benchmarks.parity PHOTOGRAPH ...
"""

import importlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import palme
from palme.published.weights import published_names
from palme_encoders.images import read_image

LANGUAGE_MODEL, PAIR = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"
_TOWERS = {
    "google/siglip-base-patch16-224": ("SiglipVisionModel", "SiglipImageProcessorPil"),
    "facebook/dinov2-small": ("Dinov2Model", "BitImageProcessorPil"),
    "google/vit-base-patch16-224": ("ViTModel", "ViTImageProcessorPil"),
}
_QUESTION, _NEW = "Describe this image.", 24


def peer_inputs(processor: Any, pictures: Sequence[Any], text: str, one_tile: bool) -> Any:
    content = [*({"type": "image"} for _ in pictures), {"type": "text", "text": text}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    single = (
        {"do_image_splitting": False, "size": processor.image_processor.max_image_size} if one_tile else {}
    )
    return processor(
        text=prompt, images=[list(pictures)], return_tensors="pt", add_special_tokens=False, **single
    )


def copy_weights(model: palme.Model, peer: Any) -> None:
    """Puts the dense layers that the model has changed into its base in transformers, adapters merged."""
    torch, theirs = importlib.import_module("torch"), peer.state_dict()
    ours, own = model.variables(), model.own_variables()
    for _, names in published_names(model.config, list(ours)):
        for name, parts in names.items():
            down, up = (name.removesuffix("kernel") + f"lora.{side}.kernel" for side in ("down", "up"))
            if name.endswith("kernel") and (name in own or up in own):
                kernel, *adapter = (
                    np.asarray(ours[n][...], np.float32) for n in (name, down, up) if n in ours
                )
                merged = torch.tensor((kernel + adapter[0] @ adapter[1] if adapter else kernel).T)
                for part, rows in zip(parts, merged.split([len(theirs[p]) for p in parts]), strict=True):
                    theirs[part].copy_(rows)


def _gap(ours: np.ndarray, theirs: Any) -> float:
    return float(np.abs(ours - theirs[0].numpy()).max())


def measure(photographs: Sequence[Path]) -> Iterator[dict[str, Any]]:
    """In float32: the largest difference in any logit or feature, and whether greedy answers are the same."""
    torch, transformers = importlib.import_module("torch"), importlib.import_module("transformers")
    torch.set_grad_enabled(False)
    pictures = [Image.fromarray(read_image(path)) for path in photographs]

    def load(kind: str, name: str) -> Any:
        return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)

    text = "In 1969, two people walked on the Moon while a third stayed in orbit. " * 4
    tokens = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODEL)(text, return_tensors="pt")
    expected = load("AutoModelForCausalLM", LANGUAGE_MODEL)(**tokens).logits
    yield {
        "checkpoint": LANGUAGE_MODEL,
        "gap": _gap(palme.load(LANGUAGE_MODEL, "float32").logits([text]), expected),
    }

    small = palme.load("small")
    for name, (kind, preprocessing) in _TOWERS.items():
        tower: Any = small.with_encoders({"tower": palme.tower(name)}).network.encoders["tower"]
        inputs = getattr(transformers, preprocessing).from_pretrained(name)(pictures[0], return_tensors="pt")
        features = tower.trunk.staged()(tower.prepare(photographs[0]))
        yield {"checkpoint": name, "gap": _gap(features, load(kind, name)(**inputs).last_hidden_state)}

    model, peer = palme.load(PAIR, "float32"), load("AutoModelForImageTextToText", PAIR)
    processor, same = transformers.AutoProcessor.from_pretrained(PAIR), 0
    for index, (path, picture) in enumerate(zip(photographs, pictures, strict=True)):
        one_tile = index > 0  # the first is cut up as by default, which takes a dozen times as long
        inputs = peer_inputs(processor, [picture], _QUESTION, one_tile)
        answer = peer.generate(**inputs, max_new_tokens=_NEW, do_sample=False)[
            0, inputs["input_ids"].shape[1] :
        ]
        sentence = model.chat([palme.Tile(path) if one_tile else path, _QUESTION])
        same += model.generate(sentence, _NEW).text == processor.decode(answer, skip_special_tokens=True)
    gap = _gap(model.logits(sentence), peer(**inputs).logits)
    yield {"checkpoint": PAIR, "gap": gap, "same_text": same, "photographs": len(photographs)}


if __name__ == "__main__":
    print(json.dumps({"rows": list(measure([Path(name) for name in sys.argv[1:]]))}))
