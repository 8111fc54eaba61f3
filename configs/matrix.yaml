# A signal of 256 values, from 96 random sums of them.
name: matrix
steps:
  - simulate_matrix
  - bayes
  - compare
