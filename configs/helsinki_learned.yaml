# 30 degrees of a disc of the Helsinki Tomography Challenge 2022: Meaney, Silva de Moura and Siltanen, Zenodo 6984868
# (CC BY 4.0). Choose any of its files with --set read.path=FILE; a wider arc is cut to its first 30 degrees.
name: helsinki-learned
steps:
  - read: {path: $TOMOLOOM_DATA/htc2022/htc2022_ta_full.mat}
  - crop: {views: [0, 61]}
  - learned: {weights: helsinki}
  - threshold: {levels: 0.0207}                 # half of the acrylic's attenuation
