"""What `tomoloom serve` keeps and tells: the ledger, the index, signatures, notifications and retention."""
