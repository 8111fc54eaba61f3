# Which method and dose find a casting's pores? Each setting scans the same 12 simulated parts in a cone beam.
name: casting
steps:
  - phantom: {kind: casting, size: 64, voxel_mm: 0.375, count: 30, defect_size: [0.015, 0.07]}
  - scan: {geometry: {beam: cone, angles_deg: {stop: 360, count: 90}}}
  - normalize
  - fbp: {id: reconstruction}
  - threshold
  - measure
  - study
sweep:
  reconstruction: [fbp, {id: fbp_hann, fbp: {filter: hann}}, tv]
  scan.photons: [1000, 20000]
  seed: {count: 12}
