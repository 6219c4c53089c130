"""Our Mandarin phones, against PaddleSpeech's frontend with its pypinyin backend.

Its default backend, g2pW, needs a download. Both sides have rules of thumb for the neutral tone
and dictionaries of their own, so they agree on most phones and not on all.
"""

import sys
from types import SimpleNamespace

import pytest
from rapidfuzz.distance import Levenshtein

from paddlespeech_ckpt.text.paddlespeech_phones import pronounce

pytestmark = pytest.mark.pretrained

SENTENCES = """
今天天气很好，我们一起去公园散步吧。
请问到火车站怎么走？
他每天早上七点起床，然后去跑步。
这本书我已经看了三遍了。
孩子们在院子里玩儿得很开心。
对不起，我不知道这件事情。
银行九点开门，下午五点关门。
我想买一点儿水果和两瓶牛奶。
老师让我们把作业写完再回家。
昨天晚上下了一场大雨，路上很滑。
你可以给我介绍一下你的家乡吗？
语音合成技术近年来发展得非常快。
爷爷奶奶住在南方的一个小城市里。
如果明天不下雪，比赛就照常进行。
这家饭馆儿的菜又便宜又好吃。
请大家安静，会议马上就要开始了。
他一边听音乐，一边做饭。
长江是中国最长的河流。
我的手机没电了，能借你的用一用吗？
今年的产量比去年增加了25%。
小女孩儿高高兴兴地跑了过来。
只有努力学习，才能取得好成绩。
医生建议他多喝水，少熬夜。
下一站是人民广场，请从右边车门下车。
"""


def test_most_phones_are_the_same(monkeypatch):
    # It imports these two without using them here, and they need an old client for Hugging Face.
    unused = SimpleNamespace(G2PWOnnxConverter=None, RhyPredictor=None)
    for name in ("g2pw", "rhy_prediction.rhy_predictor"):
        monkeypatch.setitem(sys.modules, f"paddlespeech.t2s.frontend.{name}", unused)
    from paddlespeech.t2s.frontend.zh_frontend import Frontend

    frontend = Frontend(g2p_model="pypinyin")
    errors = toneless_errors = count = 0
    for sentence in SENTENCES.split():
        (theirs,), ours = frontend.get_phonemes(sentence), pronounce(sentence, "mandarin", {}, ())
        toneless = [[phone.rstrip("12345") for phone in side] for side in (ours, theirs)]
        errors += Levenshtein.distance(ours, theirs)
        toneless_errors += Levenshtein.distance(*toneless)
        count += len(theirs)
    print(f"of {count} phones, {errors} differ, and {toneless_errors} in more than the tone")
    assert errors < 0.02 * count
    assert toneless_errors == 0
