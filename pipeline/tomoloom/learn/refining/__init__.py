"""A network that corrects a regularized image in 3D, and learns that from the held-out views of the scan itself."""
