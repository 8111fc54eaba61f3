"""What `normalize` finds out about the detector and the beam, and how it repairs their readings."""
