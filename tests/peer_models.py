"""Tiny random models that transformers builds and saves, as references."""

import pytest
import tokenizers

torch = pytest.importorskip("torch", reason="parity needs PyTorch, which .ci/run installs")
transformers = pytest.importorskip("transformers", reason="parity needs transformers, which .ci/run installs")

SPECIALS = ["<s>", "</s>", "<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
SPECIALS += [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
TEXT_TEMPLATE = "{{ bos_token }}{% for m in messages %}[{{ m.role }}] " + (
    "{{ m.content }}{{ eos_token }}\n{% endfor %}[assistant]"
)
PAIR_TEMPLATE = (
    "<s>{% for m in messages %}{{ m.role }}:{% for c in m.content %}{{ c.text or '<image>' }}{% endfor %}"
    "</s>\n{% endfor %}assistant:"
)
_TOWER = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 4}
_TEXT = {
    "vocab_size": 400,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "rms_norm_eps": 1e-3,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}


def _tokenizer(template, like_sentencepiece=False):
    pieces = tokenizers.Tokenizer(tokenizers.models.BPE())
    corpus = ["First grasp the red object and place it on the table.", "user: assistant: once upon a time"]
    if like_sentencepiece:
        pieces.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
        pieces.decoder, alphabet = tokenizers.decoders.Metaspace(), [*map(chr, range(33, 127)), "\n"]
    else:
        pieces.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        pieces.decoder, alphabet = tokenizers.decoders.ByteLevel(), pieces.pre_tokenizer.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=400, special_tokens=SPECIALS, initial_alphabet=alphabet, show_progress=False
    )
    pieces.train_from_iterator(corpus, trainer)
    pieces.add_tokens([f"<{n}>" for n in range(400 - pieces.get_vocab_size())])
    pieces.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def _saved(folder, model, processor, **options):
    """With every weight random, so that a bias or a scale in the wrong place shows."""
    torch.manual_seed(0)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.25 if weight.ndim > 1 else 0.7)
    model.save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    return model.eval(), processor


def llama(folder, tied=True, like_sentencepiece=False, **options):
    config = transformers.LlamaConfig(**_TEXT | {"hidden_size": 36}, tie_word_embeddings=tied)
    tokenizer = _tokenizer(TEXT_TEMPLATE, like_sentencepiece)
    return _saved(folder, transformers.LlamaForCausalLM(config), tokenizer, **options)


def pair(folder):
    config = transformers.Idefics3Config(
        text_config=_TEXT | {"model_type": "llama", "hidden_size": 36},
        vision_config=_TOWER | {"image_size": 16, "intermediate_size": 40},
        image_token_id=SPECIALS.index("<image>"),
        pad_token_id=1,
    )
    images = transformers.Idefics3ImageProcessorPil(
        size={"longest_edge": 48}, max_image_size={"longest_edge": 16}
    )
    processor = transformers.Idefics3Processor(
        images, _tokenizer(PAIR_TEMPLATE), image_seq_len=4, chat_template=PAIR_TEMPLATE
    )
    return _saved(folder, transformers.Idefics3ForConditionalGeneration(config), processor)


def tower(folder, kind):
    square, t = {"height": 16, "width": 16}, transformers
    sized = _TOWER | {"image_size": 16, "intermediate_size": 40}
    if kind == "siglip":
        return _saved(
            folder, t.SiglipVisionModel(t.SiglipVisionConfig(**sized)), t.SiglipImageProcessorPil(size=square)
        )
    if kind == "vit":
        return _saved(folder, t.ViTModel(t.ViTConfig(**sized)), t.ViTImageProcessorPil(size=square))
    cropping = t.BitImageProcessorPil(size={"shortest_edge": 19}, crop_size=square)
    return _saved(folder, t.Dinov2Model(t.Dinov2Config(**_TOWER, image_size=28)), cropping)
