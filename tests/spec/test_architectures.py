import json

import pytest

from consortium.spec.hub.architectures import model_types, why_not_runnable

# transformers lists these among its causal language models, but they do not continue plain text
# from left to right on their own.
NOT_FOR_TEXT = {
    "cpmant",
    "gemma4_assistant",
    "gemma4_unified_assistant",
    "moshi",
    "musicgen",
    "musicgen_melody",
    "trocr",
    "xlnet",
}
MXFP8 = {"quant_method": "mxfp8", "weight_block_size": [1, 32]}


def installed_model_types():
    from transformers.models.auto import modeling_auto as auto

    causal = set(auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES) - NOT_FOR_TEXT
    encoder_decoder = {
        *auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
        *auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    }
    encoder = {*auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "bert-generation"} - encoder_decoder
    return {
        "causal": sorted(causal - encoder - encoder_decoder),
        "encoder": sorted(encoder),
        "optional_decoder": sorted(encoder & causal),
        "encoder_decoder": sorted(encoder_decoder),
    }


def test_the_list_of_model_types_is_that_of_the_installed_transformers(tmp_path):
    fresh = tmp_path / "architectures.json"
    fresh.write_text(json.dumps(installed_model_types(), indent=1) + "\n")
    assert model_types() == installed_model_types(), f"copy {fresh} into consortium/spec/hub"


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]},
        {"model_type": "mamba"},
        {"model_type": "t5", "is_encoder_decoder": True},
        {"model_type": "llama", "quantization_config": {"quant_method": "fp8"}},
        {"model_type": "minimax_m3_vl", "quantization_config": MXFP8},
        {"model_type": "bert", "is_decoder": True},
        {"model_type": "phi3", "auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3"}},
    ],
)
def test_a_language_model_that_transformers_implements_is_runnable(config):
    assert why_not_runnable(config) is None


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "bert"}, "encoder-only"),
        ({"model_type": "distilbert", "is_decoder": True}, "encoder-only"),
        ({"model_type": "t5", "architectures": ["T5EncoderModel"]}, "encoder of a t5"),
        ({"model_type": "bart"}, "encoder-decoder"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "code.Config"}}, "custom code"),
        ({"model_type": "vit"}, "no causal language model of type 'vit'"),
        ({"model_type": ["gpt2"]}, "no causal language model"),
        ({}, "no model_type"),
        ({"model_type": "llama", "quantization_config": {"bits": 4}}, "quantised"),
        ({"quantization_config": MXFP8 | {"moe_quant_algo": "NVFP4"}}, "quantised"),
        ({"model_type": "llama", "architectures": ["LlamaForSequenceClassification"]}, "saved as"),
    ],
)
def test_any_other_model_is_refused_with_its_cause(config, cause):
    assert cause in why_not_runnable(config)
