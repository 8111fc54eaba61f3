# Total variation on 40 of a walnut's views: Meaney 2022, Zenodo 6986012 (CC BY 4.0), as binned in diffct 1.3.4.
name: walnut_few_views
steps:
  - read:
      path: $TOMOLOOM_DATA/helsinki_walnut_cone/walnut_cone.npz
      values: line_integrals
      geometry:
        beam: cone
        angles_deg: {start: 0, stop: 361.5, count: 241}
        detector: {pixel_mm: 0.4}
        source_to_axis_mm: 210.66
        source_to_detector_mm: 553.74
  - crop: {views: [0, 240], every: 6}
  - tv
