# Total variation recovers an MR image from a quarter of k-space and four coils.
name: mri
steps:
  - simulate_mri
  - tv
  - compare
