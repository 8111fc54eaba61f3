"""Networks and their training. `card` and `placement` need no PyTorch; the other modules import it."""
