"""Every form of vocabulary that intake accepts runs, and a broken one is named as the tokenizer."""

import base64
import io
import json
import shutil

import pytest
from sentencepiece import SentencePieceTrainer

from consortium.spec.hub.model_files import VOCABULARIES
from workers.protocol.faults import ModelFault
from workers.protocol.loading import load
from workers.selfcheck.trials.models import TEXT, toy_tokenizer

BYTES = [base64.b64encode(bytes([value])).decode() for value in range(256)]
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def sentencepiece(kind):
    content, quietly = io.BytesIO(), {"minloglevel": 2, "hard_vocab_limit": False}
    SentencePieceTrainer.train(
        sentence_iterator=iter([TEXT]),
        model_writer=content,
        model_type=kind,
        vocab_size=60,
        **quietly,
    )
    return content.getvalue()


def tekken():
    special = ["<unk>", "<s>", "</s>", "<pad>"]
    sizes = {"default_vocab_size": 260, "default_num_special_tokens": 4}
    return json.dumps(
        {
            "config": {"pattern": r"\s?\S+|\s+", "version": "v7", **sizes},
            "vocab": [{"rank": rank, "token_bytes": each} for rank, each in enumerate(BYTES)],
            "special_tokens": [{"rank": rank, "token_str": s} for rank, s in enumerate(special)],
        }
    )


def merges():
    model = json.loads(toy_tokenizer().backend_tokenizer.to_str())["model"]
    pairs = "\n".join(map(" ".join, model["merges"]))
    return {"vocab.json": json.dumps(model["vocab"]), "merges.txt": f"#version: 0.2\n{pairs}"}


WORD_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *("##" + c for c in LETTERS)]
FORMS = [
    ("TokenizersBackend", {"tokenizer.json": toy_tokenizer().backend_tokenizer.to_str()}),
    ("LlamaTokenizer", {"tokenizer.model": sentencepiece("bpe")}),
    (None, {"tokenizer.model": "\n".join(f"{each} {rank}" for rank, each in enumerate(BYTES))}),
    ("GPT2Tokenizer", merges()),
    ("BertTokenizer", {"vocab.txt": "\n".join(WORD_PIECES)}),
    ("T5Tokenizer", {"spiece.model": sentencepiece("unigram")}),
    ("XLMRobertaTokenizer", {"sentencepiece.bpe.model": sentencepiece("unigram")}),
    (None, {"tekken.json": tekken()}),
]


@pytest.fixture
def with_only(tiny, tmp_path):
    def encoder(named, files):
        folder = shutil.copytree(tiny(), tmp_path / "model", ignore=shutil.ignore_patterns("tok*"))
        settings = (
            {"tokenizer_config.json": json.dumps({"tokenizer_class": named})} if named else {}
        )
        for name, content in (files | settings).items():
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(folder, "float32")[1]

    return encoder


def test_each_form_that_intake_accepts_is_tried_here():
    assert {name for _, files in FORMS for name in files} >= set(VOCABULARIES)


@pytest.mark.parametrize(("named", "files"), FORMS, ids=[next(iter(files)) for _, files in FORMS])
def test_a_vocabulary_by_itself_spells_text(with_only, named, files):
    encoder = with_only(named, files)
    tokens = encoder.encode("the best answer")
    assert encoder.tokenizer.decode(tokens, skip_special_tokens=True) == "the best answer"


@pytest.mark.parametrize(
    ("named", "files"),
    [
        (None, {"tokenizer.json": "{}"}),
        (None, {"tokenizer.model": "Not found"}),
        ("GPT2Tokenizer", {"vocab.json": merges()["vocab.json"]}),
        ("XGLMTokenizer", {"sentencepiece.bpe.model": sentencepiece("unigram")}),
    ],
    ids=["empty", "a saved error page", "no merges", "a class that reads it as unknown"],
)
def test_a_broken_tokenizer_is_named(with_only, named, files):
    with pytest.raises(ModelFault, match=r"model's tokenizer|The tokenizer has no vocabulary"):
        with_only(named, files)
