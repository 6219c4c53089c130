# An English voice of Piper learns Russian. It needs the extra [piper].
extends: tts/vits_new_language
model: {pretrained: en_US-john-medium}
data: {corpus: festvox_ru, language: ru, espeak_voice: ru}
