"""What the GAN vocoders and VITS share."""
