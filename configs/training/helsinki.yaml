# Makes the shipped weights `helsinki`: 30 degrees of the Helsinki Tomography Challenge's scanner, binned by 4.
# All discs are synthetic. The attenuation, the hardening, the photons and the distortion describe the scanner, and
# were read off its scan of a disc without holes.
name: train-helsinki
seed: 1
steps:
  - examples:
      kind: discs
      count: 24000
      attenuation_per_mm: 0.0414
      photons: 120000
      distortion_percent: 3
      geometry:
        beam: fan
        source_to_axis_mm: 410.66
        source_to_detector_mm: 553.74
        angles_deg: {start: -15, stop: 15.5, count: 61}
        detector: {columns: 140, pixel_mm: 0.8}
        grid: {shape: [1, 128, 128]}
  - train:
      network: {kind: primal_dual, iterations: 6, widths: [24, 40, 64, 72], dual_limit: 100}
      beam_hardening: [0, 0.07]
      steps: 14500
      batch: 4
      validation_percent: 1
      save_as: helsinki
      about: Synthetic acrylic discs of 70 mm, with holes of many shapes.
