"""Posteriors, for error bars and draws, and the Gauss-Markov-Potts model, for joint segmentation."""
