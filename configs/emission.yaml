# Emission tomography with error bars: a million counts from a body with a lung and two hot lesions.
name: emission
steps:
  - simulate_emission
  - bayes
  - compare
  - threshold: {classes: 3}
  - measure: {label: 2}
