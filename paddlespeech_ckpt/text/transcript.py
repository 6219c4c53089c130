"""What a recogniser has heard: a text, and its words with their times."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Word:
    word: str
    start: float  # in seconds
    end: float
    confidence: float = 1.0  # the probability of its least likely token

    def shifted(self, seconds: float) -> "Word":
        """Return the word so much later, with its numbers rounded for output."""
        start = round(self.start + seconds, 3)
        end = round(self.end + seconds, 3)
        return replace(self, start=start, end=end, confidence=round(self.confidence, 3))


@dataclass
class Transcript:
    text: str = ""
    words: list[Word] = field(default_factory=list)

    def followed_by(self, part: "Transcript", start: float) -> "Transcript":
        """Return this transcript and then `part`, whose times count from the second `start`."""
        # What else a decoder reports, such as a language, is that of the first speech.
        return replace(
            self if self.text else part,
            text=f"{self.text} {part.text}".strip(),
            words=self.words + [word.shifted(start) for word in part.words],
        )
