# Makes the shipped weights `low-dose-unet` and `low-dose`, for the scanner of Adler and Oktem 2018 at 10,000 photons.
# The U-Net trains on patches. Learned Primal-Dual then starts from its result, and trains on whole slices.
name: train-low-dose
seed: 1
steps:
  - examples:
      path: $TOMOLOOM_DATA/tcia_ct_slices
      count: 624
      photons: 10000
      geometry:
        beam: fan
        source_to_axis_mm: 500
        source_to_detector_mm: 1000
        angles_deg: {stop: 360, count: 1000}
        detector: {columns: 1000, pixel_mm: 0.72}
        grid: {shape: [1, 512, 512], voxel_mm: 0.5}
  - id: unet
    train:
      network: &unet {kind: unet, widths: [48, 64, 96], depth: 2}
      steps: 19000
      batch: 8
      patch: 96
      learning_rate: 0.002
      flips: true
      validation_percent: 5
      save_as: low-dose-unet
      about: &about >-
        Chest slices from The Cancer Imaging Archive (Clark et al. 2013): TCGA-LUAD, TCGA-LUSC, COVID-19-NY-SBU,
        Lung-PET-CT-Dx, NSCLC Radiogenomics and 4D-Lung (CC BY). For research, not for diagnosis.
  - id: primal_dual
    train:
      network: {kind: primal_dual, start: *unet, iterations: 2, widths: [48, 64], depth: 2, dual_width: 12}
      initial: trained
      frozen: true
      steps: 1300
      batch: 1
      learning_rate: 0.002
      validation_percent: 5
      save_as: low-dose
      about: *about
