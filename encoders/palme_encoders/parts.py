"""Parts of a module by name, such as `decoder` or `encoders.image.projector`, and which of them learn."""

from collections.abc import Collection
from typing import Any

from flax import nnx

from palme_encoders.errors import InputError
from palme_encoders.layers import Dense, LowRank

Path = tuple[Any, ...]


def _within(path: Path, part: str) -> bool:
    return not part or f"{'.'.join(map(str, path))}.".startswith(f"{part}.")


def add_lora(module: nnx.Module, part: str, rank: int, rngs: nnx.Rngs) -> None:
    """Gives each dense layer in the part an adapter. From then on only those learn there."""
    inside = [(path, found) for path, found in nnx.iter_modules(module) if _within(path, part)]
    layers = [found for _, found in inside if isinstance(found, Dense)]
    if not layers:
        raise InputError(f"`lora` names {part!r}, which is no part of this model that has dense layers.")
    if any(layer.lora for layer in layers):
        raise InputError(f"`lora` names {part!r}, where there are adapters already.")
    for layer in layers:
        layer.lora = LowRank(layer, rank, rngs)
    min(inside, key=lambda item: len(item[0]))[1].adapted = True  # type: ignore[attr-defined]


def without_lora[Module: nnx.Module](module: Module) -> Module:
    """A copy that shares the other weights."""
    plain = nnx.clone(module)
    for _, layer in list(nnx.iter_modules(plain)):
        if isinstance(layer, Dense) and layer.lora:
            layer.lora = None
    return plain


def learning(module: nnx.Module, frozen: Collection[str]) -> set[Path]:
    """The weights that training changes: none in a frozen part, and only the adapters in a part with LoRA."""
    paths = [path for path, _ in nnx.to_flat_state(nnx.state(module, nnx.Param))]
    for part in frozen:
        if not part or not any(_within(path, part) for path in paths):
            raise InputError(f"`frozen` names {part!r}, which is no part of this model.")
    adapted = [".".join(map(str, path)) for path, m in nnx.iter_modules(module) if hasattr(m, "adapted")]
    return {
        path
        for path in paths
        if not any(_within(path, part) for part in (frozen if "lora" in path else (*frozen, *adapted)))
    }
