# Makes the shipped weights `ellipses`: Learned Primal-Dual for 30 noisy views of random ellipses.
name: train-ellipses
seed: 1
steps:
  - examples:
      kind: ellipses
      count: 16000
      noise_percent: 2.5
      geometry:
        angles_deg: {stop: 180, count: 30}
        detector: {columns: 183, pixel_mm: 1}
        grid: {shape: [1, 128, 128]}
  - train:
      network: {kind: primal_dual, iterations: 10, widths: [48, 64]}
      any_contrast: true
      steps: 6800
      batch: 4
      learning_rate: 0.002
      validation_percent: 1
      save_as: ellipses
      about: Random ellipses as in the DIVal benchmark, with Gaussian noise of 2.5% of the mean absolute sinogram.
