# A full scan of the Helsinki Tomography Challenge 2022: Meaney, Silva de Moura and Siltanen, Zenodo 6984868
# (CC BY 4.0). Choose another disc with --set read.path=FILE. The organizers' masks have their rows in reverse order.
name: htc2022
steps:
  - read: {path: $TOMOLOOM_DATA/htc2022/htc2022_ta_full.mat}
  - fbp
  - threshold
