# A microphone array separates two loud sources within half a beam width, and finds a weaker one apart.
name: acoustic
steps:
  - simulate_acoustic
  - delay_and_sum
  - damas
