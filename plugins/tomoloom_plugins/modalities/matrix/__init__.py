"""Any linear problem, as a dense or a sparse matrix."""
