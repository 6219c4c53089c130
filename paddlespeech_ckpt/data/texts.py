"""Brings a split's texts into the model's form, and warns of those that would mislead."""

from collections import Counter
from collections.abc import Sequence

from ..errors import InputError, abridge
from ..tasks.base import Task
from ..terminal import log
from ..text.casing import looks_turkish
from ..text.normal_form import as_written, normalise
from ..text.normaliser import normalise_text
from ..text.pronunciation import is_punctuation
from ..text.tags import TAG, without_tags
from ..tokenizers.phonemes import PhonemeKeys
from ..tokenizers.subwords import TokenKeys
from ..tokenizers.table import UNKNOWN
from .screening import Split
from .settings import DataSettings
from .utterance import Utterance


def normalise_listing(data: DataSettings, name: str, listing: Sequence[Utterance]) -> None:
    """Apply `data.normalise` to the texts of the listing called `name`, in place."""
    emptied = [utterance for utterance in listing if normalise_utterance(data, utterance)]
    if emptied:
        log.warning(
            "%s: %d texts, the first at %s, are only punctuation or tags, so data.normalise "
            "leaves them empty.",
            *(name, len(emptied), emptied[0].place),
        )


def normalise_utterance(data: DataSettings, utterance: Utterance) -> bool:
    """Apply `data.normalise` to one text, in place. Returns whether that has emptied it."""
    if data.reading == 1:
        _to_first_form(utterance)
    if not (data.normalise and utterance.text):
        return False
    try:
        language = utterance.language or data.language
        utterance.text = normalise_text(utterance.text, data.normalise, language)
    except InputError as error:
        raise InputError(f"{utterance.place}: {error}") from None
    return not utterance.text


def _to_first_form(utterance: Utterance) -> None:
    """An old model gets text in the form that it was trained on, however the listing was read."""
    utterance.text = normalise(utterance.text, reading=1)
    if utterance.speaker:
        utterance.speaker = normalise(utterance.speaker, reading=1)
    if utterance.extra and (phones := utterance.extra.get("phones")):
        utterance.extra["phones"] = [as_written(phone, reading=1) for phone in phones]


def warn_of_texts(task: Task, split: Split) -> None:
    """Warn of texts that are only punctuation, and of Turkish whose language is not named."""
    if not len(task.tokens):
        return
    data = task.data
    is_voice = isinstance(data, PhonemeKeys)
    if is_voice and data.text == "phones":
        return
    wordless = [
        utterance
        for utterance in split.utterances
        if utterance.text and all(c == " " or is_punctuation(c) for c in utterance.text)
    ]
    if wordless:
        log.warning(
            "%s: %d texts are only punctuation, such as %r at %s. Write what is said there, or "
            "remove those rows.",
            *(split.name, len(wordless), wordless[0].text, wordless[0].place),
        )
    if (is_voice or "lower" in data.normalise) and data.reading > 1 and not data.language:
        turkish = [u for u in split.utterances if not u.language and looks_turkish(u.text)]
        if turkish:
            log.warning(
                "%s: %d texts, the first at %s, have Turkish letters, so their I becomes a "
                "dotless i in lower case. Set data.language, such as tr, to treat all texts alike.",
                *(split.name, len(turkish), turkish[0].place),
            )


def warn_of_unknown_tokens(task: Task, split: Split) -> None:
    """Warn if the references of a scored split hold what the model has no tokens for."""
    tokens = task.tokens
    if not len(tokens):
        return
    unknown: Counter[str] = Counter()
    affected, total = [], 0
    for utterance in split.utterances:
        symbols = tokens.symbols_of(utterance)
        total += len(symbols)
        if missing := [s for s in symbols if s not in tokens.ids or s == UNKNOWN]:
            unknown.update(missing)
            affected.append(utterance)
    if not affected:
        return
    examples = abridge([repr(symbol.lstrip("\u2581")) for symbol, _ in unknown.most_common()], 10)
    cure = _suggest_steps(task, affected)
    if isinstance(task.data, TokenKeys) and task.data.tokens == "words":
        log.warning(
            "%s: word tokens cannot cover it: about %.1f%% of its words are not in the vocabulary "
            "(%s), and each is a sure error. Train with data.tokens: sentencepiece or characters, "
            "or with a larger data.vocabulary_size.%s",
            *(split.name, 100 * unknown.total() / total, examples, cure),
        )
    else:
        log.warning(
            "%s: the model cannot spell %d of %d references, the first at %s: it has no token "
            "for %s. The scores count that against it.%s",
            *(split.name, len(affected), len(split.utterances), affected[0].place, examples, cure),
        )


def _suggest_steps(task: Task, utterances: Sequence[Utterance]) -> str:
    """A sentence that names the steps of `data.normalise` which would remove unknown letters."""
    text = " ".join(utterance.text for utterance in utterances)
    letters = set(without_tags(text)) - set("".join(task.tokens.symbols))
    helps = {
        "lower": any(map(str.isupper, letters)),
        "punctuation": any(map(is_punctuation, letters)),
        "numbers": any(map(str.isdigit, letters)),
        "tags": bool(TAG.search(text)),
    }
    steps = [step for step, does in helps.items() if does and step not in task.data.normalise]
    if not steps:
        return ""
    return f" Try --set 'data.normalise=[{', '.join([*task.data.normalise, *steps])}]'."
