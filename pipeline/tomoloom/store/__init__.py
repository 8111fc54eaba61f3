"""What a result folder holds: chunks, entries, keys, checkpoints and exports."""
