# FBP, TV and two networks at a low dose, as in figure 4 of Arridge et al. 2019; the table of means compares them.
# No network has seen these two patients: LIDC-IDRI (Armato et al.), CC BY 3.0. For research, not for diagnosis.
name: low-dose
parallel_cases: 1                               # for fair times
steps:
  - phantom: {voxel_mm: 0.5}
  - scan:
      photons: 10000
      electronic_noise: 0
      flats: 10000
      geometry:
        beam: fan
        source_to_axis_mm: 500
        source_to_detector_mm: 1000
        angles_deg: {stop: 360, count: 1000}
        detector: {rows: 1, columns: 1000, pixel_mm: [1, 0.72]}
  - normalize
  - {id: reconstruction, fbp: {}}
  - compare
sweep:
  phantom.path: $TOMOLOOM_DATA/lidc_slices/*/*.dcm
  reconstruction:
    - {id: FBP, fbp: {filter: hann}}
    - {id: TV, tv: {weight: 0.07}}              # the best on training patients: benchmarks/learned.py tune_tv
    - {id: FBP + U-Net, learned: {weights: low-dose-unet}}
    - {id: Learned Primal-Dual, learned: {weights: low-dose}}
