# Tumor or no tumor? Half of these real chest slices get a simulated nodule, and each is scanned at two doses.
# For research, not for diagnosis. Slices: The Cancer Imaging Archive (Clark et al. 2013), TCGA-LUAD and TCGA-LUSC.
name: tumor
steps:
  - phantom
  - lesions: {probability: 0.5, diameter_mm: [4, 15]}
  - scan: {geometry: {angles_deg: {stop: 180, count: 360}}}
  - normalize
  - fbp: {filter: hann}
  - threshold: {levels: 0.013}                  # -350 HU
  - clean: {opening_voxels: 2}                  # parts nodules from thin vessels
  - measure: {label: 1}
  - study: {classifier: {method: forest}}
sweep:
  phantom.path: $TOMOLOOM_DATA/tcia_ct_slices/tcga_lung/*/*.dcm.gz
  scan.photons: [2000, 100000]
