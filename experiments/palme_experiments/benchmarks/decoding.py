"""Greedy decoding with a decoder of `small`'s shape, beside transformers or the matrix rate."""

import functools

import palme
from palme_experiments.benchmarks import peers
from palme_experiments.benchmarks.measure import Row, matrix_rate, row, seconds

_PROMPT, _NEW = 64, 18  # tokens


def measure() -> list[Row]:
    small = palme.load("small")
    config = small.config.decoder
    # Untrained, like the peer's, so that no early end shortens a run.
    model = palme.Model.create(palme.ModelConfig(decoder=config), small.tokenizer)
    prompt = [" red" * _PROMPT]
    rows = []
    for batch in (1, 16):
        generate = functools.partial(model.generate_batch, [prompt] * batch, _NEW)
        rate = sum(len(reply.tokens) for reply in generate()) / seconds(generate)
        if peers.transformers_installed():
            elapsed, beside = peers.generation_seconds(config, batch, _PROMPT, _NEW)
        else:
            flops = 2 * palme.count_parameters(config) * batch * (_PROMPT + _NEW)
            elapsed, beside = flops / matrix_rate("float32") / 1e9, "float32 matrix rate"
        name = f"decoding, {_PROMPT} tokens in and {_NEW} out, batch {batch}"
        rows.append(row(name, rate, "tokens/s", beside, batch * _NEW / elapsed))
    return rows
