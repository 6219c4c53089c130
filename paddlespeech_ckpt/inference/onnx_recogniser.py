"""A CTC recogniser whose network ONNX Runtime runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from ..assets import Assets
from ..decoding.ctc_decoder import Search
from ..decoding.settings import DecodeSettings
from ..decoding.word_times import timed_transcript
from ..devices.onnx_session import Session
from ..models.ctc import exported, sherpa
from ..schema import Recipe
from ..tasks.graph import MAIN_GRAPH, STREAMING_GRAPH
from ..terminal import log
from ..text.transcript import Transcript
from .recogniser import Recogniser
from .stream import StreamingModel


def onnx_recogniser(recipe: Recipe, assets: Assets, graphs: Mapping[str, Session]) -> Recogniser:
    settings = recipe.section("decode", DecodeSettings)
    if settings.method not in ("auto", "greedy", "beam"):
        problem = f"an ONNX export has no attention decoder for the method {settings.method}"
        if recipe.is_set_by_user("decode.method"):
            raise recipe.error("decode.method", f"{problem}. Use beam.")
        log.info("Decoding with CTC alone: %s.", problem)
    search = Search(recipe, assets.tokenizer, assets.decoding_files)
    graph = graphs[MAIN_GRAPH]

    def decode_one(features: np.ndarray, with_words: bool) -> Transcript:
        scores, frame_seconds = exported.encode_whole(graph, assets.frontend, features)
        tokens = search(scores)[0].tokens
        if not with_words:
            return Transcript(assets.tokenizer.decode(tokens))
        return timed_transcript(assets.tokenizer, tokens, scores, frame_seconds)

    def decode(features: Sequence[np.ndarray], with_words: bool) -> list[Transcript]:
        # On a CPU, a batch would only add padding.
        return [decode_one(matrix, with_words) for matrix in features]

    streaming = None
    if chunk_graph := graphs.get(STREAMING_GRAPH):
        size, left = cast(Any, settings).stream_chunks()  # `--set` may have changed them.
        stored = sherpa.read_chunking(chunk_graph.metadata)
        chunking = dataclasses.replace(stored, chunk_size=size, left_chunks=left)
        encoder = exported.chunk_encoder(chunk_graph, chunking)
        streaming = StreamingModel(encoder, chunking, assets, search, settings)
    return Recogniser(graph, recipe, assets.frontend, decode, streaming)
