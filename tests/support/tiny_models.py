"""Real architectures at a toy size, with seeded random weights. Nothing is downloaded."""

import shutil
from pathlib import Path

_DECODER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
_MAMBA = {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4}

ARCHITECTURES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "gpt_neox": {key: size for key, size in _DECODER.items() if key != "num_key_value_heads"},
    "llama": _DECODER,
    "qwen2": _DECODER,
    "gemma2": _DECODER
    | {
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 12,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "mixtral": _DECODER | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "granite": _DECODER | {"logits_scaling": 4.0},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "mamba": _MAMBA,
    "lfm2": _DECODER | {"layer_types": ["conv", "full_attention"], "block_multiple_of": 16},
}

_TEXT = (
    "Question: Which of these is the best answer to the question? Choices: A. B. C. D. E.\n"
    "Answer: yes no red green blue one two three four water light the and that what is are "
)


def tiny_tokenizer(*, adds_bos=False):
    """Byte-level BPE, so that it can spell any text. It has an EOS token and no pad token."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=384,
        special_tokens=["<|endoftext|>", "<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([_TEXT], trainer)
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|endoftext|>",
        bos_token="<s>" if adds_bos else None,
    )


def save_tiny_model(folder, architecture="gpt2", *, seed=0, adds_bos=False, **settings):
    """Fill `folder` as a Hub repository would be. `settings` go into the model's config."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = tiny_tokenizer(adds_bos=adds_bos)
    common = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": 1024,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
        # Wide enough that context matters, so that a wrong mask or position shows.
        "initializer_range": 0.2,
    }
    sizes = ARCHITECTURES.get(architecture, {})
    config = AutoConfig.for_model(architecture, **common | sizes | settings)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def edited_copy(folder, target, change):
    """A copy of a model, with `change` applied to its dictionary of weights."""
    import safetensors.torch

    shutil.copytree(folder, target)
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    change(weights)
    safetensors.torch.save_file(weights, target / "model.safetensors", {"format": "pt"})
    return target
