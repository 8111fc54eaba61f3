# Networks for the decision of ../tumor.yaml at 2,000 photons. For research, not for diagnosis.
# Slices: The Cancer Imaging Archive (Clark et al. 2013), TCGA-LUAD and TCGA-LUSC.
name: train-tumor
steps:
  - examples:
      path: $TOMOLOOM_DATA/tcia_ct_slices/tcga_lung
      lesions: {probability: 0.75}
      count: 300
      photons: 2000
      geometry:
        angles_deg: {stop: 180, count: 360}
        detector: {columns: 564, pixel_mm: 0.7}
        grid: {shape: [1, 512, 512]}
  - id: reconstruction
    train: &reconstruction
      network: {kind: unet, widths: [24, 32]}
      steps: 400
      batch: 12
      patch: 48
      flips: true
      validation_percent: 4
      save_as: reconstruction
  - id: sequential                              # learns to segment what the finished reconstruction gives
    train: &sequential
      <<: *reconstruction
      task: {kind: segment, widths: [24, 32, 48], share: 0.1}
      initial: trained
      frozen: true
      steps: 800
      save_as: sequential
  - id: joint                                   # the same, but the reconstruction goes on learning with it
    from: reconstruction
    train: {<<: *sequential, frozen: false, save_as: joint}
  - id: direct
    from: examples
    train:
      network: direct
      task: {kind: classify, widths: [24, 32, 48], fold: 4, share: 1}
      steps: 200
      validation_percent: 4
      save_as: direct
