from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from ...config.section import Section


class GanSettings(Section):
    warmup_steps: NonNegativeInt = 0
    """Steps on which the generator learns from the mel loss alone."""
    mel_weight: PositiveFloat = 45
    """Weight of the mel loss, against 1 for the adversarial loss."""
    feature_weight: NonNegativeFloat = 2
    """Weight of the feature-matching loss."""
