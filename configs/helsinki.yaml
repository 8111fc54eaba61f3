# A disc with holes from few angles, by a prior that knows its material: the Helsinki Tomography Challenge 2022
# (Meaney, Silva de Moura and Siltanen, Zenodo 6984868, CC BY 4.0). Choose any of its files with --set read.path=FILE,
# or 60 degrees with --set crop.views=[0,121]. `labels` is the 512 x 512 mask; the organizers' masks have their rows in
# reverse order. The constants come from the solid disc: `python benchmarks/helsinki.py calibrate`.
name: helsinki
steps:
  - read: {path: $TOMOLOOM_DATA/htc2022/htc2022_ta_full.mat}
  - crop
  - beam_hardening: {coefficients: [0.01142, 0.06776]}
  - disc: {attenuation_per_mm: 0.04217}
