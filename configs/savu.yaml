# A parallel-beam scan as TIFFs, from the test data of Diamond Light Source's Savu (Apache-2.0).
name: savu
steps:
  - read: {path: $TOMOLOOM_DATA/savu_tiff_scan/tiffs}   # the flat, the dark and angles.txt are found one level up
  - normalize
  - find_center
  - fbp: {filter: shepp-logan}
