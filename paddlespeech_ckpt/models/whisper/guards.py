"""Recognises Whisper's two known faults: text that loops, and text where nobody speaks."""

from .architecture import FRAMES_PER_SECOND, MAX_TEXT_TOKENS

# People repeat themselves too, so a loop has to be both frequent and long.
_LOOP_REPEATS, _LOOP_TOKENS = 4, 32
# Scripts for which the table has only single bytes take up to 45 tokens for a second of speech.
_TOKENS_PER_SECOND, _SPARE_TOKENS = 50, 16
_NO_SPEECH_PROBABILITY, _UNSURE_LOG_PROBABILITY = 0.6, -1.0  # as in the Whisper paper, 4.5


def without_loop(tokens: tuple[int, ...]) -> tuple[int, ...]:
    """If `tokens` end in a loop, they are cut after its first round. Otherwise they are kept."""
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1):
        repeats = max(_LOOP_REPEATS, -(-_LOOP_TOKENS // period))
        if tokens[-period * repeats :] == tokens[-period:] * repeats:
            return tokens[: -period * (repeats - 1)]
    return tokens


def token_limit(frames: int) -> int:
    """More tokens than this cannot have been spoken in so many frames."""
    return min(MAX_TEXT_TOKENS, _SPARE_TOKENS + frames * _TOKENS_PER_SECOND // FRAMES_PER_SECOND)


def is_invented(no_speech_probability: float, mean_log_probability: float) -> bool:
    """Whether the model believes that nobody speaks, and is also unsure of its text."""
    return (
        no_speech_probability > _NO_SPEECH_PROBABILITY
        and mean_log_probability < _UNSURE_LOG_PROBABILITY
    )
