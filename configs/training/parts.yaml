# Sound or scrap, from 16 views of simulated parts: straight from the data, and through an image in two ways.
name: train-parts
steps:
  - examples: &examples
      kind: parts
      count: 10000
      attenuation_per_mm: 0.04
      photons: 10000
      geometry:
        angles_deg: {stop: 180, count: 16}
        detector: {columns: 64, pixel_mm: 1}
  - id: direct
    train:
      network: direct
      task: {kind: classify, widths: [16, 32], fold: 1, share: 1}
      steps: 1500
      batch: 16
      validation_percent: 2
      save_as: direct
  - id: noisy                                   # at the dose above, neither way through an image makes a mistake
    examples: {<<: *examples, count: 4000, photons: 200}
  - id: reconstruction
    train: &reconstruction
      network: {kind: unet, widths: [16, 24]}
      steps: 400
      batch: 16
      patch: 32
      flips: true
      learning_rate: 0.006
      validation_percent: 2
      save_as: reconstruction
  - id: sequential                              # learns to find the pores in what the finished reconstruction gives
    train: &sequential
      <<: *reconstruction
      task: {kind: segment, widths: [16, 24], share: 0.1}
      initial: trained
      frozen: true
      steps: 600
      save_as: sequential
  - id: joint                                   # the same, but the reconstruction goes on learning with it
    from: reconstruction
    train: {<<: *sequential, frozen: false, save_as: joint}
