# A pretrained Piper voice, tuned to 12 minutes of one English speaker's telephone prompts.
extends: tts/vits
model: {pretrained: en_US-ljspeech-medium}
data: {corpus: asterisk_en, max_seconds: 10}
