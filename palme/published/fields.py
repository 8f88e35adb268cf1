"""Reading a published configuration so that no field that matters is passed over."""

from collections.abc import Mapping
from typing import Any

from palme_encoders.errors import InputError

# These describe the file, training, a task's head or `generate`'s defaults, and change no logit or feature.
_HARMLESS = frozenset(
    """
    architectures model_type transformers_version torch_dtype dtype torchscript use_bfloat16 use_cache
    transformers.js_config is_llama_config return_dict return_dict_in_generate output_attentions
    output_hidden_states output_scores chunk_size_feed_forward pretraining_tp tf_legacy_loss tokenizer_class
    processor_class image_processor_type feature_extractor_type do_convert_rgb do_pad return_row_col_info
    initializer_range initializer_factor attention_dropout attention_probs_dropout_prob hidden_dropout_prob
    drop_path_rate neftune_noise_alpha layerscale_value finetuning_task problem_type task_specific_params
    id2label label2id prefix encoder_stride pooler_act pooler_output_size vision_use_head use_mask_token
    stage_names out_features out_indices apply_layernorm reshape_hidden_states use_base_siglip
    bos_token_id eos_token_id pad_token_id sep_token_id decoder_start_token_id forced_bos_token_id
    forced_eos_token_id bad_words_ids begin_suppress_tokens suppress_tokens diversity_penalty do_sample
    early_stopping encoder_no_repeat_ngram_size no_repeat_ngram_size exponential_decay_length_penalty
    length_penalty max_length min_length num_beam_groups num_beams num_return_sequences remove_invalid_values
    repetition_penalty temperature top_k top_p typical_p
    """.split()  # noqa: SIM905
)


class Fields:
    """Each field is read, held to the one value that is supported, or known to be harmless."""

    def __init__(self, values: Mapping[str, Any], origin: str) -> None:
        self._values, self._origin, self._seen = values, origin, set[str]()

    def get(self, name: str, default: Any = None) -> Any:
        """The default is transformers' for a file that leaves the field out."""
        self._seen.add(name)
        return default if self._values.get(name) is None else self._values[name]

    def one_of(self, name: str, supported: tuple[Any, ...]) -> Any:
        if (value := self.get(name, supported[0])) not in supported:
            raise InputError(
                f"{self._origin}: {name} = {value!r} is not supported, "
                f"only {' or '.join(map(repr, supported))}."
            )
        return value

    def only(self, **supported: Any) -> None:
        for name, value in supported.items():
            self.one_of(name, (value,))

    def table(self, name: str) -> Fields:
        if not isinstance(values := self.get(name, {}), Mapping):
            raise InputError(f"{self._origin}: {name} = {values!r} is not supported.")
        return Fields(values, f"{self._origin}, {name}")

    def finish(self, *unused: str) -> None:
        """Refuses any other field that is switched on."""
        for name, value in self._values.items():
            if value and not name.startswith("_") and name not in (*self._seen, *unused, *_HARMLESS):
                raise InputError(f"{self._origin}: {name} = {value!r} is not supported.")
