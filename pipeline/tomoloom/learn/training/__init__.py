"""Training a network: its schedule, its batches, its losses and the loop over them."""
