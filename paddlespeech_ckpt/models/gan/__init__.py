"""What the GAN vocoders share."""
