# A blurred, noisy picture of a plate: restored and segmented at once.
name: blur
steps:
  - simulate_blur: {blur: {sigma_pixels: 2.5, pixel_mm: 0.1}, noise_percent: 5}
  - potts
  - compare
