# Microwaves through a slice of a breast. A tumor's permittivity is far above that of fat and glands.
name: breast
steps:
  - simulate_microwave: {tumor_mm: 16}
  - distorted_born
  - compare
  - threshold: {levels: [12, 28]}
  - measure: {label: 2}
  - accept: {rules: [{quantity: largest_diameter_mm, max: 5}]}
