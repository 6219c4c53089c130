"""Drops the utterances that a task cannot use, and warns of texts that would mislead."""

from collections import Counter
from collections.abc import Sequence

from ..data.features import nearest_to_normal
from ..data.screening import CUT_LONG_RECORDINGS, Split
from ..data.splits import cut_dev, drop_damaged
from ..data.utterance import Utterance
from ..errors import InputError, abridge
from ..terminal import log
from ..text.casing import looks_turkish
from ..text.pronunciation import is_punctuation
from ..text.tags import TAG, without_tags
from ..tokenizers.phonemes import PhonemeKeys
from ..tokenizers.subwords import TokenKeys
from ..tokenizers.table import UNKNOWN
from .base import Task

_LONGEST_SCORED = 5  # times data.max_seconds


def set_dev_aside(task: Task, train: Split) -> Split:
    """Move the dev set of a recipe without `data.dev` out of the screened `train`."""
    dev = cut_dev(train, task.recipe.seed)
    drop_damaged(dev, task.data)
    dev.refuse_if_depleted(max_dropped=1)
    warn_of_unknown_tokens(task, dev)
    return dev


def screen_for_task(task: Task, split: Split, is_training: bool) -> Split:
    """Apply the task's rules. Scored data is never dropped as too long, which would bias it."""
    limit = task.data.max_seconds
    speeds = task.assets.frontend.speeds

    def reason(utterance: Utterance) -> str | None:
        if not is_training and utterance.seconds > _LONGEST_SCORED * limit:
            raise InputError(
                f"{utterance.place}: {utterance.id} lasts {utterance.seconds:.0f} s, too long to "
                "score in one piece. List segments with start and duration, or raise "
                f"data.max_seconds. {CUT_LONG_RECORDINGS}"
            )
        if is_training and utterance.seconds > limit:
            return f"too long: {utterance.seconds:.1f} s, and data.max_seconds is {limit:g}"
        return task.reject(utterance, speeds[nearest_to_normal(speeds)] if is_training else None)

    split.apply(reason)
    is_pretrained = bool(getattr(task.recipe.model, "pretrained", None))
    split.log_conversions(task.data.sample_rate, is_rate_fixed=is_pretrained)
    warn_of_texts(task, split)
    if not is_training:
        warn_of_unknown_tokens(task, split)
    return split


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
            split.name,
            len(wordless),
            wordless[0].text,
            wordless[0].place,
        )
    if (is_voice or "lower" in data.normalise) and not data.language:
        turkish = [u for u in split.utterances if not u.language and looks_turkish(u.text)]
        if turkish:
            log.warning(
                "%s: %d texts, the first at %s, have Turkish letters, so their I becomes a "
                "dotless i in lower case. Set data.language, such as tr, to treat all texts alike.",
                split.name,
                len(turkish),
                turkish[0].place,
            )


def warn_of_unknown_tokens(task: Task, split: Split) -> None:
    """Warn if the references of a scored split hold what the model has no tokens for."""
    tokens = task.tokens
    if not len(tokens):
        return
    unknown: Counter[str] = Counter()
    affected = []
    total = 0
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
            split.name,
            100 * unknown.total() / total,
            examples,
            cure,
        )
    else:
        log.warning(
            "%s: the model cannot spell %d of %d references, the first at %s: it has no token "
            "for %s. The scores count that against it.%s",
            split.name,
            len(affected),
            len(split.utterances),
            affected[0].place,
            examples,
            cure,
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
