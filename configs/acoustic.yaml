# Two loud sources within half a beam width, and a weaker one apart.
name: acoustic
steps:
  - simulate_acoustic
  - delay_and_sum
  - damas
