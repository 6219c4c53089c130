"""Brings a split's texts into the model's form."""

from collections.abc import Sequence

from ..errors import InputError
from ..terminal import log
from ..text.normal_form import as_written, normalise
from ..text.normaliser import normalise_text
from ..text.time_marks import joined_text, marked_phrases
from .extra import extra_of
from .settings import DataSettings
from .utterance import Utterance


def normalise_listing(data: DataSettings, name: str, listing: Sequence[Utterance]) -> None:
    """Apply `data.normalise` to the texts of the listing called `name`, in place."""
    emptied = [utterance for utterance in listing if normalise_utterance(data, utterance)]
    if emptied:
        log.warning(
            "%s: %d texts, the first at %s, are only punctuation or tags, so data.normalise "
            "leaves them empty.",
            name,
            len(emptied),
            emptied[0].place,
        )


def normalise_utterance(data: DataSettings, utterance: Utterance) -> bool:
    """Take the marks of time out of one text, and apply `data.normalise`, in place.

    Returns whether that has emptied it.
    """
    if data.unicode_form == "NFKC":  # Readers and shards give NFC.
        _to_nfkc(utterance)
    marked = marked_phrases(utterance.text)
    if marked is None and not (data.normalise and utterance.text):
        return False

    def normalised(text: str) -> str:
        try:
            return normalise_text(text, data.normalise, utterance.language or data.language)
        except InputError as error:
            raise InputError(f"{utterance.place}: {error}") from None

    if marked is None:
        utterance.text = normalised(utterance.text)
    else:
        phrases = (phrase._replace(text=normalised(phrase.text)) for phrase in marked)
        utterance.phrases = tuple(phrase for phrase in phrases if phrase.text)
        utterance.text = joined_text(utterance.phrases)
    return not utterance.text


def _to_nfkc(utterance: Utterance) -> None:
    utterance.text = normalise(utterance.text, "NFKC")
    if utterance.speaker:
        utterance.speaker = normalise(utterance.speaker, "NFKC")
    if "phones" in utterance.extra:
        phones = [as_written(phone, "NFKC") for phone in utterance.extra["phones"]]
        utterance.extra = extra_of({**utterance.extra, "phones": phones})
