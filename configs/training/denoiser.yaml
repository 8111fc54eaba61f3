# Makes the shipped weights `denoiser`, for the prior `learned_denoiser`.
name: train-denoiser
seed: 1
steps:
  - examples:
      path: $TOMOLOOM_DATA/tcia_ct_slices
      kind: ellipses
      attenuation_per_mm: 0.04
      geometry: {grid: {shape: [1, 256, 256]}}
  - train:
      network: {kind: denoiser, widths: [32, 48, 64], depth: 2}
      steps: 20000
      batch: 16
      patch: 64
      learning_rate: 0.002
      flips: true
      validation_percent: 5
      save_as: denoiser
      about: >-
        Random ellipses, and chest slices from The Cancer Imaging Archive (Clark et al. 2013): TCGA-LUAD, TCGA-LUSC,
        COVID-19-NY-SBU, Lung-PET-CT-Dx, NSCLC Radiogenomics and 4D-Lung (CC BY). With Gaussian noise.
