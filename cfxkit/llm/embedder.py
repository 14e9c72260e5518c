"""Texts as unit vectors, through sentence-transformers, each computed once."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from cfxkit.base.arrays import Floats, spans
from cfxkit.base.hashing import fingerprint
from cfxkit.base.options import EmbedderName, option
from cfxkit.base.progress import Progress
from cfxkit.base.store import EMBEDDINGS, Store
from cfxkit.llm.pretrained import Pretrained, loading, without_loading_bars

DEFAULT_EMBEDDER = EmbedderName("sentence-transformers/all-MiniLM-L6-v2")
_TEXTS_PER_SAVE = 4096
_TOKENS_AT_ONCE = 2048
# A piece that is cut out of a text may be tokenised a little differently on its own.
_SPARE_TOKENS = 8


def embedder_option() -> Any:
    """The usual option through which a component names its embedder."""
    return option(DEFAULT_EMBEDDER, "A sentence-transformers model: its Hugging Face name or its folder.")


def embed(texts: Sequence[str], name: str, progress: Progress, device: str) -> Floats:
    """[texts, width]. A text longer than the model reads is the length-weighted mean of its pieces."""
    source = Pretrained.locate(name)
    store = Store(EMBEDDINGS)
    keys = {text: fingerprint(source.identity, text) for text in dict.fromkeys(texts)}
    known = store.get(keys.values())
    missing = sorted((text for text, key in keys.items() if key not in known), key=len)
    if missing:
        with progress.task("  embedding", len(missing)) as advance:
            for span in spans(len(missing), _TEXTS_PER_SAVE):
                vectors = _encode(_load(source, device), missing[span])
                fresh = {keys[text]: row.tobytes() for text, row in zip(missing[span], vectors, strict=True)}
                store.put(fresh)
                known |= fresh
                advance(len(fresh))
    return np.array([np.frombuffer(known[keys[text]], "<f4") for text in texts])


@functools.lru_cache(maxsize=2)
def _load(source: Pretrained, device: str) -> Any:
    from sentence_transformers import SentenceTransformer

    # Half precision, which some models default to, is slower on a CPU.
    options = {"dtype": "float32", "use_safetensors": True}
    with loading(source.name), without_loading_bars():
        return SentenceTransformer(source.name, revision=source.revision, device=device, model_kwargs=options)


def _encode(model: Any, texts: list[str]) -> Floats:
    if math.isinf(model.max_seq_length):  # a static model, which averages its tokens' vectors
        model.tokenizer.no_truncation()
        vectors: Floats = model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        return vectors.astype("<f4")
    return _encode_in_pieces(model, texts)


def _encode_in_pieces(model: Any, texts: list[str]) -> Floats:
    room = model.max_seq_length - _SPARE_TOKENS
    tokenised = model.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    # Pieces of one length need no padding, which would cost time and make a vector depend on its batch.
    by_length: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for owner, (text, offsets) in enumerate(zip(texts, tokenised["offset_mapping"], strict=True)):
        if len(offsets) <= room:
            by_length[len(offsets) + 1].append((owner, text))
            continue
        for piece in np.array_split(offsets, len(offsets) // room + 1):
            by_length[len(piece) + 1].append((owner, text[piece[0, 0] : piece[-1, 1]]))
    totals = np.zeros((len(texts), model.get_embedding_dimension()))
    for length, pieces in by_length.items():
        owners, words = map(list, zip(*pieces, strict=True))
        size = max(1, _TOKENS_AT_ONCE // length)
        vectors = model.encode(words, batch_size=size, normalize_embeddings=True, show_progress_bar=False)
        np.add.at(totals, owners, length * vectors)
    units: Floats = (totals / np.linalg.norm(totals, axis=1, keepdims=True)).astype("<f4")
    return units
