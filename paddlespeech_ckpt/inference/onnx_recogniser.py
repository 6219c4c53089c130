"""A recogniser whose network ONNX Runtime runs."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from ..assets import Assets
from ..data.frontends.base import Frontend
from ..decoding.search import Search
from ..decoding.settings import DecodeSettings
from ..decoding.word_times import timed_transcript
from ..devices.onnx_session import Session
from ..models.ctc import sherpa
from ..models.transducer.onnx import sherpa as nemo
from ..models.transducer.onnx.steps import OnnxSteps
from ..models.whisper.decoding import WhisperDecoder
from ..models.whisper.onnx.sherpa import IS_UNTUNED
from ..models.whisper.onnx.windows import OnnxWindows
from ..process.environment import keep_freed_memory
from ..schema import Recipe
from ..tasks.graph import DECODER_GRAPH, ENCODER_GRAPH, JOINER_GRAPH, MAIN_GRAPH, STREAMING_GRAPH
from ..terminal import log
from ..text.transcript import Transcript
from .recogniser import Recogniser
from .stream import StreamingModel

_FEWEST_FRAMES = 7  # A graph of format version 1 does not fill up a shorter clip itself.


def onnx_recogniser(recipe: Recipe, assets: Assets, graphs: Mapping[str, Session]) -> Recogniser:
    if JOINER_GRAPH in graphs:
        return _transducer_recogniser(recipe, assets, graphs)
    build = _whisper_recogniser if ENCODER_GRAPH in graphs else _ctc_recogniser
    return build(recipe, assets, graphs)


def _transducer_recogniser(
    recipe: Recipe, assets: Assets, graphs: Mapping[str, Session]
) -> Recogniser:
    search = Search(recipe, assets.tokenizer, assets.decoding_files)
    steps = OnnxSteps(graphs, assets.tokenizer)
    frame_seconds = assets.frontend.frame_seconds * steps.subsampling

    def decode(
        features: Sequence[np.ndarray], languages: Sequence[str | None], with_words: bool
    ) -> list[Transcript]:
        audio, lengths = steps.encode([assets.frontend(matrix) for matrix in features])
        return search.transduce(steps, audio, lengths, frame_seconds, with_words)

    return Recogniser(graphs, recipe, assets.frontend, decode)


def _whisper_recogniser(
    recipe: Recipe, assets: Assets, graphs: Mapping[str, Session]
) -> Recogniser:
    keep_freed_memory()  # Each batch has hundreds of megabytes of keys and values.
    is_untuned = graphs[ENCODER_GRAPH].metadata[IS_UNTUNED] == "1"
    decoder = WhisperDecoder.of(recipe, dataclasses.replace(assets, is_untuned=is_untuned))
    encode = functools.partial(OnnxWindows, graphs[ENCODER_GRAPH], graphs[DECODER_GRAPH])

    def decode(
        features: Sequence[np.ndarray], languages: Sequence[str | None], with_words: bool
    ) -> list[Transcript]:
        clips = [assets.frontend(matrix) for matrix in features]
        return decoder.transcripts(decoder.decode(encode, clips, languages, with_words))

    return Recogniser(graphs, recipe, assets.frontend, decode, language_choice=decoder.languages)


def _ctc_recogniser(recipe: Recipe, assets: Assets, graphs: Mapping[str, Session]) -> Recogniser:
    settings = recipe.section("decode", DecodeSettings)
    if settings.method not in ("auto", "greedy", "beam"):
        problem = f"an ONNX export has no attention decoder for the method {settings.method}"
        if recipe.is_set_by_user("decode.method"):
            raise recipe.error("decode.method", f"{problem}. Use beam.")
        log.info("Decoding with CTC alone: %s.", problem)
    search = Search(recipe, assets.tokenizer, assets.decoding_files)
    graph = graphs[MAIN_GRAPH]

    def decode_one(features: np.ndarray, with_words: bool) -> Transcript:
        scores, frame_seconds = _encode_whole(graph, assets.frontend, features)
        tokens = search(scores)[0].tokens
        if not with_words:
            return Transcript(assets.tokenizer.decode(tokens))
        return timed_transcript(assets.tokenizer, tokens, scores, frame_seconds)

    def decode(
        features: Sequence[np.ndarray], languages: Sequence[str | None], with_words: bool
    ) -> list[Transcript]:
        # On a CPU, a batch would only add padding.
        return [decode_one(matrix, with_words) for matrix in features]

    streaming = None
    if STREAMING_GRAPH in graphs:
        chunk_graph = graphs[STREAMING_GRAPH]
        size, left = cast(Any, settings).stream_chunks()  # `--set` may have changed them.
        stored = sherpa.read_chunking(chunk_graph.metadata)
        chunking = dataclasses.replace(stored, chunk_size=size, left_chunks=left)

        def encode(features: np.ndarray, offset: int, caches: Any) -> tuple[np.ndarray, Any]:
            scores, *caches = chunk_graph(sherpa.chunk_inputs(features, offset, caches, chunking))
            return scores[0], caches

        streaming = StreamingModel(encode, chunking, assets, search, settings)
    return Recogniser(graph, recipe, assets.frontend, decode, streaming)


def _encode_whole(
    graph: Session, frontend: Frontend, features: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return one utterance's log probabilities [frames, tokens], and a frame's seconds."""
    if graph.metadata.get("model_type") == nemo.CTC_TYPE:
        inputs = nemo.encoder_inputs(frontend(features)[None], np.array([len(features)]))
    elif "subsampling_factor" in graph.metadata:
        padded = np.pad(features, ((0, max(0, _FEWEST_FRAMES - len(features))), (0, 0)))
        inputs = sherpa.whole_inputs(padded[None], np.array([len(features)]))
    else:  # The frontend fills up a very short clip. Standardising it twice changes nothing.
        samples = frontend(features)
        inputs = {"x": samples[None], "x_lens": np.array([len(samples)])}
    scores, lengths = graph(inputs)
    seconds = frontend.frame_seconds * int(graph.metadata.get("subsampling_factor", 1))
    return scores[0, : lengths[0]], seconds
