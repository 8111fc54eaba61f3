# How should this part be scanned? Each setting has the same tube power and scan time, and the same seeded pores.
# For your own part: tomoloom run configs/plan.yaml --set phantom.path=part.stl --set phantom.material=Fe
name: plan
keep: report
steps:
  - phantom:
      path: parts/bracket.stl
      material: Al
      size: 96                                  # voxels across. Twice as many take about five times as long
      wall_voxels: 7                            # a part with thinner walls gets up to twice as many
      flaws: [{kind: pore, count: 60}]
  - scan:
      geometry: {beam: cone, angles_deg: {stop: 360}}
      spectrum: {kvp: 150, scintillator_mm: 0.6}
      exposure: {power_w: 5, seconds: 1}        # your tube's power, and the time that a part may take
      blur_pixels: 0.5
  - normalize
  - fbp
  - threshold
  - measure
  - plan
sweep:
  scan.spectrum.kvp: [80, 150, 225]
  scan.spectrum.filters_mm: [{Al: 1}, {Cu: 1}]
  phantom.turn_deg: [[0, 0, 0], [25, 15, 0], [15, 65, 0]]
  scan.geometry.angles_deg.count: [120, 240]
  seed: {count: 2}
