# A cast aluminum bush on a plastic fixture is scanned in a cone beam, reconstructed, searched for defects and judged.
name: demo
seed: 0
steps:
  - phantom:
      kind: casting
      size: 160
      voxel_mm: 0.15
      count: 36
      cracks: 1
      crack_size: [0.075, 0.075]
      fixture: plastic
  - scan:
      geometry: {beam: cone, angles_deg: {start: 0, stop: 360, count: 300}}
      photons: 20000
      axis_offset_pixels: 3.4
  - normalize
  - find_center
  - fbp: {filter: shepp-logan}
  - threshold: {classes: 2}
  - compare
  - measure
  - accept:
      rules:
        - {quantity: porosity_percent, max: 1.5}
        - {quantity: largest_diameter_mm, max: 2.5}
