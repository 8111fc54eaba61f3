# Sound or scrap, from 12 views of simulated parts: straight from the data, and through an image in two ways.
name: train-parts
steps:
  - examples:
      kind: parts
      count: 12000
      attenuation_per_mm: 0.04
      photons: 3000
      geometry:
        angles_deg: {stop: 180, count: 12}
        detector: {columns: 64, pixel_mm: 1}
  - id: direct
    train:
      network: direct
      task: {kind: classify, widths: [16, 32], fold: 1, share: 1}
      steps: 1200
      batch: 16
      learning_rate: 0.01
      validation_percent: 2
      save_as: direct
  - id: reconstruction
    from: examples
    train: &reconstruction
      network: {kind: unet, widths: [16, 24]}
      steps: 600
      batch: 8
      learning_rate: 0.01
      validation_percent: 2
      save_as: reconstruction
  - id: sequential                              # learns to find the pores in what the finished reconstruction gives
    train: &sequential
      <<: *reconstruction
      task: {kind: classify, widths: [16, 24], share: 0.1}
      initial: trained
      frozen: true
      steps: 1000
      save_as: sequential
  - id: joint                                   # the same, but the reconstruction goes on learning with it
    from: reconstruction
    train: {<<: *sequential, frozen: false, save_as: joint}
