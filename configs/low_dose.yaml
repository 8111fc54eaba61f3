# Figure 4 of Arridge et al. 2019, "Deep Learning and Inverse Problems", on two patients that no network has seen:
# LIDC-IDRI (Armato et al.), CC BY 3.0. For research, not for diagnosis. The table of means is the comparison.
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
  - {id: method, fbp: {}}
  - compare
sweep:
  phantom.path: $TOMOLOOM_DATA/lidc_slices/*/*.dcm
  method:
    - {id: FBP, fbp: {filter: hann}}
    - {id: TV, tv: {weight: 0.07}}              # the best on training patients: benchmarks/learned.py tune_tv
    - {id: FBP + U-Net, learned: {weights: low-dose-unet}}
    - {id: Learned Primal-Dual, learned: {weights: low-dose}}
