# Where an airfoil in a wind tunnel makes its noise, from Acoular's recording with 56 microphones.
name: airfoil
steps:
  - read:
      path: $TOMOLOOM_DATA/acoular_airfoil/example_data.h5
      model:
        acoustic:
          microphones: $TOMOLOOM_DATA/acoular_airfoil/array_56.xml
          calibration: $TOMOLOOM_DATA/acoular_airfoil/example_calib.xml
          invalid_channels: [1, 7]
          sound_speed_m_s: 346.04
          x_mm: [-600, 0]
          z_mm: -680
          cell_mm: 50
  - delay_and_sum
  - damas
