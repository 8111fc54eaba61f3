# A neutron sinogram with strong rings and no flat: Nghia Vo, github.com/nghia-vo/sarepy (Apache-2.0).
name: neutron
steps:
  - read:
      path: $TOMOLOOM_DATA/sarepy_neutron/sinogram_360_neutron_image.tif
      geometry:
        angles_deg: {start: 0, stop: 360.786, count: 459}   # both 0 and 360 are present
  - normalize: {air_columns: [0, 30]}
  - remove_rings
  - find_center
  - fbp: {filter: shepp-logan}
