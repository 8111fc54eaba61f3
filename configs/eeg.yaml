# Locates one dipole in a spherical head, from 128 electrodes.
name: eeg
steps:
  - simulate_eeg
  - minimum_norm: {depth: 0.8}
