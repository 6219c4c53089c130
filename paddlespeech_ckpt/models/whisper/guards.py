"""Recognises known faults of Whisper: too much text, too little, and text in silence."""

from .architecture import FRAMES_PER_SECOND, MAX_TEXT_TOKENS

# Scripts for which the table has only single bytes take up to 45 tokens for a second of speech.
_TOKENS_PER_SECOND = 50
_SPARE_TOKENS = 16
# As in section 4.5 of the Whisper paper.
_NO_SPEECH_PROBABILITY = 0.6
_UNSURE_LOG_PROBABILITY = -1.0
# Whisper gives up only on long pieces. Even slow speech has more tokens than this.
_LONG_PIECE_SECONDS = 15
_FEWEST_TOKENS_PER_SECOND = 1


def token_limit(frames: int) -> int:
    """More tokens than this cannot have been spoken in so many frames."""
    return min(MAX_TEXT_TOKENS, _SPARE_TOKENS + frames * _TOKENS_PER_SECOND // FRAMES_PER_SECOND)


def is_invented(no_speech_probability: float, mean_log_probability: float) -> bool:
    """Whether the model believes that nobody speaks, and is also unsure of its text."""
    return (
        no_speech_probability > _NO_SPEECH_PROBABILITY
        and mean_log_probability < _UNSURE_LOG_PROBABILITY
    )


def may_have_skipped_speech(frames: int, tokens: int, mean_log_probability: float) -> bool:
    """Whether a long piece has little text, or text of which the model is unsure."""
    seconds = frames / FRAMES_PER_SECOND
    is_sparse = tokens < _FEWEST_TOKENS_PER_SECOND * seconds
    is_unsure = mean_log_probability < _UNSURE_LOG_PROBABILITY
    return seconds > _LONG_PIECE_SECONDS and (is_sparse or is_unsure)
