"""transformers' own tokenizer classes on small vocabularies, and ways to rig a tokenizer."""

import json
import shutil

from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import GemmaTokenizer, LlamaTokenizer, Qwen2Tokenizer

from tests.support.stand_ins.tiny_models import ARCHITECTURES
from workers.selfcheck.trials.models import TEXT, random_model, toy_tokenizer


def _merges(tokenizer):
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], list(map(tuple, model["merges"]))


def _sentencepiece(*special):
    """With a token for each byte, to fall back on."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    first = [*special, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=first, show_progress=False)
    tokenizer.train_from_iterator([TEXT], trainer)
    return _merges(tokenizer)


FAMILIES = {
    "llama": lambda: LlamaTokenizer(*_sentencepiece("<unk>", "<s>", "</s>"), add_bos_token=True),
    "qwen2": lambda: Qwen2Tokenizer(*_merges(toy_tokenizer().backend_tokenizer)),
    "gemma2": lambda: GemmaTokenizer(
        *_sentencepiece("<pad>", "<eos>", "<bos>", "<unk>", "<mask>"), add_bos_token=True
    ),
}


def save_family_model(folder, family):
    tokenizer = FAMILIES[family]()
    sizes = ARCHITECTURES[family] | {"max_position_embeddings": 4096}
    random_model(family, tokenizer, **sizes).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def rigged_copy(folder, target, **changes):
    """The same weights. Each keyword names a JSON file, and gives the keys to set in it."""
    shutil.copytree(folder, target)
    for name, keys in changes.items():
        path = target / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | keys))
    return target


def replacing(pattern, content):
    """As a normaliser or as a decoder."""
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def removing(pattern):
    return splitting(pattern, "Removed")


def splitting(pattern, behaviour):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behaviour, "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, BYTES]}


def decoding(pattern, content):
    return {"type": "Sequence", "decoders": [BYTES, replacing(pattern, content)]}


def added(token, content, **flags):
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": token, "content": content} | plain | flags


def around(before=(), after=()):
    """A post-processor that puts these tokens around every text."""
    ends = {"before": list(before), "after": list(after)}
    parts = [("SpecialToken", "before"), ("Sequence", "A"), ("SpecialToken", "after")]
    return {
        "type": "TemplateProcessing",
        "single": [{kind: {"id": name, "type_id": 0}} for kind, name in parts],
        "pair": [],
        "special_tokens": {
            name: {"id": name, "ids": ids, "tokens": ["x"] * len(ids)} for name, ids in ends.items()
        },
    }
