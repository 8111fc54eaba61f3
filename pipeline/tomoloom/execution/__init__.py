"""Plans steps, cuts them into blocks within the memory, and runs them."""
