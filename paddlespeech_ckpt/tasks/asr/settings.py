"""The `data:` keys of a recogniser that hears filterbanks and learns its own tokens."""

from ...data.frontends.filterbank import FbankData
from ...tokenizers.subwords import TokenKeys


class CtcData(TokenKeys, FbankData):
    pass
