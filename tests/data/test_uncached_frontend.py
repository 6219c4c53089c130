import numpy as np

from paddlespeech_ckpt.data.features import Request, SplitFeatures
from paddlespeech_ckpt.data.frontends.filterbank import FbankFrontend
from paddlespeech_ckpt.data.source_screening import screen_audio
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs

SPEEDS = (0.9, 1.0)


class Uncached(FbankFrontend):
    is_cached = False


def test_an_uncached_frontend_gives_the_cached_values_and_stores_nothing(recipe, tmp_path):
    data = load_recipe(str(recipe), [f"data.cache={tmp_path}", "data.workers=1"]).data
    split = screen_audio(data, "dev", open_splits(data)["dev"].utterances)
    before = runs.contents(tmp_path)

    def all_of(frontend):
        features = SplitFeatures(frontend, split, SPEEDS)
        speeds = range(len(SPEEDS))
        return features.extract(
            [Request(split.utterances[n], n, s) for n in range(3) for s in speeds]
        )

    on_the_fly = all_of(Uncached(data))
    assert runs.contents(tmp_path) == before
    cached = all_of(FbankFrontend(data))
    assert runs.contents(tmp_path) != before

    assert len(on_the_fly[0]) > len(on_the_fly[1]), "slower speech is longer"
    for one, other in zip(on_the_fly, cached, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
