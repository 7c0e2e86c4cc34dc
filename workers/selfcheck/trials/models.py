"""Real architectures with seeded random weights, saved as a Hub repository would be."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, PreTrainedTokenizerFast

from workers.protocol.loading import auto_class

TEXT = (
    "Question: Which of these is the best answer to the question? Choices: A. B. C. D. E.\n"
    "Answer: yes no red green blue one two three four water light the and that what is are "
)


def toy_tokenizer(*, adds_bos: bool = False) -> Any:
    """Byte-level BPE, so that it can spell any text. It has an EOS token and no pad token."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=384,
        special_tokens=["<|endoftext|>", "<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|endoftext|>",
        bos_token="<s>" if adds_bos else None,
    )


def random_model(architecture: str, tokenizer: Any, seed: int = 0, **settings: Any) -> Any:
    """`settings` go into the model's configuration."""
    common = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": 1024,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
        # Wide enough that context matters in a toy, so that a wrong mask or position shows.
        "initializer_range": 0.2,
    }
    config = AutoConfig.for_model(architecture, **common | settings)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return auto_class(architecture).from_config(config)


def save_random_model(
    folder: Path, architecture: str, *, seed: int = 0, adds_bos: bool = False, **settings: Any
) -> Path:
    tokenizer = toy_tokenizer(adds_bos=adds_bos)
    random_model(architecture, tokenizer, seed, **settings).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
