# A quarter of k-space, from four coils.
name: mri
steps:
  - simulate_mri
  - tv
  - compare
