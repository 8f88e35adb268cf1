"""A Llama of our decoder's shape in transformers: the same matrices, so the same arithmetic."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

from palme import DecoderConfig, InputError
from palme_experiments.benchmarks.measure import seconds


def transformers_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("torch", "transformers"))


def require(*names: str) -> None:
    if missing := [name for name in names if not importlib.util.find_spec(name)]:
        raise InputError(f"This benchmark needs its peer beside palme. Install {', '.join(missing)}.")


def _llama(config: DecoderConfig) -> tuple[Any, Any]:
    torch, transformers = importlib.import_module("torch"), importlib.import_module("transformers")
    shape = transformers.LlamaConfig(
        vocab_size=config.vocabulary,
        hidden_size=config.width,
        intermediate_size=4 * config.width,
        num_hidden_layers=config.layers,
        num_attention_heads=config.heads,
        num_key_value_heads=1,
        head_dim=config.head_size,
        tie_word_embeddings=True,
        pad_token_id=0,
    )
    return torch, transformers.LlamaForCausalLM(shape)


def _fastest(settings: dict[str, Callable[[], Any]], repeats: int) -> tuple[float, str]:
    return min((seconds(work, repeats), f"transformers ({name})") for name, work in settings.items())


def generation_seconds(config: DecoderConfig, rows: int, prompt: int, new: int) -> tuple[float, str]:
    """The fastest setting's time, and its name."""

    def generate(dtype: str) -> Callable[[], Any]:
        torch, model = _llama(config)
        model, tokens = (
            model.to(getattr(torch, dtype)).eval(),
            torch.randint(3, config.vocabulary, (rows, prompt)),
        )
        return lambda: model.generate(tokens, min_new_tokens=new, max_new_tokens=new, do_sample=False)

    return _fastest({dtype: generate(dtype) for dtype in ("float32", "bfloat16")}, 10)


def training_seconds(config: DecoderConfig, rows: int, length: int) -> tuple[float, str]:
    """One AdamW step of the decoder alone, on tokens that are already in memory."""
    torch, model = _llama(config)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(3, config.vocabulary, (rows, length))

    def step(forward: Any, bfloat16: bool) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = forward(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    compiled = torch.compile(model)
    settings = {
        "float32": lambda: step(model, False),
        "bfloat16": lambda: step(model, True),
        "bfloat16, compiled": lambda: step(compiled, True),
    }
    return _fastest(settings, 8)
