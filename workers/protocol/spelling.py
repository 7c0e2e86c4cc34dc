"""What tokens spell, and whether that is the text that they were made from.

A tokenizer is its maker's, so its decoder is never believed: it could put back what the encoder
took out. A token spells its entry in the vocabulary, whatever stands beside it.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from rapidfuzz.distance import Levenshtein
from transformers.convert_slow_tokenizer import bytes_to_unicode

SAMPLE = "a quick, unquestionably naïve vixen"
# <s>, [gMASK], <|im_end|>, or a control character. Any token can be flagged as special, so the
# flag alone proves nothing.
MARKER = re.compile(r"(?=.*[^\W_])[\W_].*[\W_]|[\x00-\x08]")
# With this hint, comparing takes time by the number of differences, not the square of the length.
USUAL_DISTANCE = 64
_BYTE_OF = {letter: byte for byte, letter in bytes_to_unicode().items()}


def _sentencepiece(entry: str) -> bytes:
    byte = re.fullmatch("<0x([0-9A-F]{2})>", entry)
    return bytes.fromhex(byte[1]) if byte else entry.replace("▁", " ").encode()


def _byte_level(entry: str) -> bytes:
    return bytes(map(_BYTE_OF.__getitem__, entry)) if {*entry} <= {*_BYTE_OF} else entry.encode()


def _word_piece(entry: str) -> bytes:
    return (entry[2:] if entry.startswith("##") else f" {entry}").encode()


def _word_end(entry: str) -> bytes:
    return entry.replace("</w>", " ").encode()


# The ways in which vocabularies write bytes and spaces.
NOTATIONS = (_sentencepiece, _byte_level, _word_piece, _word_end)


class Spelling:
    """`encode` gives a text's tokens, with nothing put before or after them."""

    def __init__(self, tokenizer: Any, encode: Callable[[str], list[int]]) -> None:
        self._tokenizer, self._encode = tokenizer, encode
        self._added = tokenizer.added_tokens_decoder
        entries = list(map(self._entry, encode(SAMPLE)))
        self._notation = min(
            NOTATIONS, key=lambda read: _distance(b"".join(map(read, entries)), SAMPLE.encode())
        )
        self._token = cache(self._read)
        self._known_part = cache(self._spell_alone)

    def of(self, tokens: Sequence[int]) -> bytes:
        return b"".join(map(self._token, tokens))

    def is_marker(self, token: int) -> bool:
        """Whether it is a sign, such as an end or an unknown character, and no piece of text."""
        return not self._token(token) or bool(MARKER.fullmatch(self._text([token]).strip()))

    def written(self, tokens: Sequence[int]) -> str:
        """What a model has written. The decoder may tidy its spaces in transformers' own way."""
        text = self._text([token for token in tokens if not self._is_special(token)])
        bare = (text, text.removeprefix(" "), text.removesuffix(" "))
        decoded = self._tokenizer.decode(tokens, skip_special_tokens=True)
        if decoded in bare or decoded in map(self._tokenizer.clean_up_tokenization, bare):
            return decoded
        return text

    def bytes_lost(self, tokens: Sequence[int], text: str) -> int:
        """How many bytes must be put in, changed or taken out for the tokens to spell the text."""
        whole = text.encode()
        if self.of(tokens) == whole:
            return 0
        return min(_distance(self.of(self._spoken(tokens, text)), whole), len(whole))

    def gaps(self, tokens: Sequence[int], text: str) -> int:
        """In how many places those bytes lie, other than at the text's start and end."""
        whole = text.encode()
        spelt = _nearest(self.of(self._spoken(tokens, text)), whole)
        blocks = Levenshtein.opcodes(spelt, whole, score_hint=USUAL_DISTANCE)
        return max(sum(block.tag == "equal" for block in blocks) - 1, 0)

    def left_out(self, tokens: Sequence[int], text: str) -> set[str] | None:
        """The characters of a text that the tokenizer has no way to spell.

        None if the tokens depart from the text in any other way, but for Unicode normalisation
        and white space. A run of white space may not grow, since it could stand for anything.
        """
        if self.of(tokens).removeprefix(b" ") == text.encode().removeprefix(b" "):
            return set()
        spoken, text = self._spoken(tokens, text), unicodedata.normalize("NFC", text)
        found = _plain(self._text(spoken).removeprefix(" "))
        if _letters(found) == _letters(_plain(text)):
            unknown = []
        elif _letters(found) == _letters("".join(map(self._known_part, text))):
            unknown = [each for each in text if self._known_part(each) != _plain(each)]
        else:
            return None
        # Some tokenizers put a space after a marker, or in the place of an unknown character.
        room = _spare_spaces(_plain(text)) + len(unknown) + sum(map(self._is_special, spoken))
        is_padded = _spare_spaces(found) > room or len(tokens) - len(spoken) > len(_plain(unknown))
        return None if is_padded else set(unknown)

    def _entry(self, token: int) -> str:
        """A model may have more embeddings than its tokenizer has entries."""
        if token in self._added:
            return self._added[token].content
        known = self._tokenizer.is_fast or token < self._tokenizer.vocab_size
        return (known and self._tokenizer.convert_ids_to_tokens(token)) or ""

    def _read(self, token: int) -> bytes:
        entry = self._entry(token)
        is_appended = token in self._added and token >= self._tokenizer.vocab_size
        as_it_stands = is_appended and self._notation is _byte_level
        return entry.encode() if as_it_stands or not entry else self._notation(entry)

    def _text(self, tokens: Sequence[int]) -> str:
        return self.of(tokens).decode(errors="replace")

    def _is_special(self, token: int) -> bool:
        return token in self._added and self._added[token].special and self.is_marker(token)

    def _spoken(self, tokens: Sequence[int], text: str) -> list[int]:
        """Without those that spell nothing, as the mark for an unknown character does."""
        markers = {each: self._text([each]).strip() for each in set(tokens) if self.is_marker(each)}
        said = _plain(text)
        silent = {token for token, sign in markers.items() if not sign or _plain(sign) not in said}
        return [token for token in tokens if token not in silent]

    def _spell_alone(self, character: str) -> str:
        alone = _plain(self._text(self._spoken(self._encode(character), character)))
        return "".join(part for part in _plain(character) if part in alone or part.isspace())


def _nearest(spelt: bytes, text: bytes) -> bytes:
    """Many tokenizers open a text with a space of their own."""
    spaces = len(spelt) - len(spelt.lstrip(b" ")), len(text) - len(text.lstrip(b" "))
    return spelt[1:] if spaces[0] > spaces[1] else spelt


def _distance(spelt: bytes, text: bytes) -> int:
    return Levenshtein.distance(_nearest(spelt, text), text, score_hint=USUAL_DISTANCE)


def _plain(text: Sequence[str]) -> str:
    return unicodedata.normalize("NFKD", "".join(text))


def _letters(text: str) -> str:
    return "".join(text.split())


def _spare_spaces(text: str) -> int:
    return len(re.findall(r"\s(?=\s)", text))
