"""HiFi-GAN, a GAN vocoder, laid out as in PaddleSpeech."""
