"""Denoising and deblurring of pictures and volumes."""
