"""The recipe `smolvlm-tamp` beside transformers with peft, on the same adapters and examples."""

import importlib
import itertools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from palme.mixtures import TrainingBatch
from palme.sentences import PADDING, PREFIX
from palme_envs.tamp.practice import draw_moment
from palme_envs.tamp.problems import DEFAULT_CUBES
from palme_envs.tamp.stage import shared_stage
from palme_experiments.benchmarks import peers
from palme_experiments.benchmarks.measure import Row, row, seconds
from palme_experiments.benchmarks.parity import PAIR, peer_inputs
from palme_experiments.training.recipe import Recipe, recipe_values
from palme_experiments.training.run import prepare

_REPEATS = 3
_EXAMPLE = (
    "how to grasp the red object",
    " First grasp the blue object and place it on the table, then grasp the red object.",
)


def _peer(recipe: Recipe) -> tuple[Any, Any]:
    """The model in bfloat16, and a function that takes one AdamW step on its inputs."""
    torch, transformers, peft = map(importlib.import_module, ("torch", "transformers", "peft"))
    base = transformers.AutoModelForImageTextToText.from_pretrained(PAIR, dtype="bfloat16")
    ranks = {"modality_projection.proj": recipe.lora["encoders.image.projector"]}
    layers = r".*text_model.*_proj|.*modality_projection\.proj"
    peft.get_peft_model(
        base, peft.LoraConfig(r=recipe.lora["decoder"], rank_pattern=ranks, target_modules=layers)
    )
    optimizer = torch.optim.AdamW(
        [weight for weight in base.parameters() if weight.requires_grad], fused=True
    )

    def step(inputs: Any) -> None:
        with torch.autocast("cpu", torch.bfloat16):
            loss = base(**inputs(), use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return base.train(), step


def _packed(peer: Any, batch: TrainingBatch) -> dict[str, Any]:
    """Our batch as it is: stored features, and several questions behind one image."""
    torch, segments = importlib.import_module("torch"), batch.inputs.segments
    keys, queries = segments[:, None, :], segments[:, :, None]
    visible = (
        np.tri(segments.shape[1], dtype=bool) & (keys != PADDING) & ((keys == PREFIX) | (keys == queries))
    )
    tokens = torch.tensor(batch.inputs.tokens).long()
    features = torch.from_numpy(batch.inputs.observations["image"][:, 0].view(np.int16)).view(torch.bfloat16)
    observed = torch.tensor(batch.inputs.observed >= 0)[..., None]
    return {
        "inputs_embeds": peer.get_input_embeddings()(tokens).masked_scatter(
            observed, peer.model.connector(features).bfloat16()
        ),
        "attention_mask": torch.tensor(visible)[:, None],
        "position_ids": torch.tensor(visible.sum(-1) - 1),
        "labels": tokens.where(torch.tensor(batch.scored), -100),
    }


def _plain(processor: Any, frames: list[Image.Image]) -> dict[str, Any]:
    """As its manual has it: an image and one question to a row, through the processor and the tower."""
    torch = importlib.import_module("torch")
    rows = [peer_inputs(processor, [frame], _EXAMPLE[0], True) for frame in frames]
    inputs = {key: torch.cat([one[key] for one in rows]) for key in ("input_ids", "pixel_values")}
    answers = processor.tokenizer([_EXAMPLE[1]] * len(rows), return_tensors="pt").input_ids
    labels = torch.cat([torch.full_like(inputs["input_ids"], -100), answers], 1)
    return inputs | {"input_ids": torch.cat([inputs["input_ids"], answers], 1), "labels": labels}


def measure() -> list[Row]:
    peers.require("torch", "transformers", "peft")
    recipe = Recipe.read(recipe_values("smolvlm-tamp"), "smolvlm-tamp")
    with tempfile.TemporaryDirectory() as folder:
        _, batches, trainer = prepare(recipe, Path(folder))
        batch, numbers = batches(0), itertools.count(1)
        stored = seconds(lambda: trainer.step(1, batches(0)), _REPEATS, 1)
        first_epoch = seconds(lambda: trainer.step(1, batches(next(numbers))), _REPEATS, 0)
    examples, rows = int(batch.inputs.segments.max(1).sum()), recipe.batch.rows
    scenes: Any = next(iter(recipe.sources.values())).scenes  # type: ignore[union-attr]
    whole_run = stored + (first_epoch - stored) * scenes / (recipe.training.steps * rows)

    peer, step = _peer(recipe)
    packed = seconds(lambda: step(lambda: _packed(peer, batch)), _REPEATS, 1)
    processor = importlib.import_module("transformers").AutoProcessor.from_pretrained(PAIR)
    frames = [
        Image.fromarray(shared_stage().sense(draw_moment(n, DEFAULT_CUBES), ["rgb"])["rgb"])
        for n in range(rows)
    ]
    plain = seconds(lambda: step(lambda: _plain(processor, frames)), _REPEATS, 1)
    return [
        row(
            "SmolVLM with LoRA: stored features and packed rows on both sides",
            examples / stored,
            "examples/s",
            "peft",
            examples / packed,
        ),
        row(
            "SmolVLM with LoRA: each side's default workflow",
            examples / whole_run,
            "examples/s",
            "peft",
            rows / plain,
        ),
    ]
