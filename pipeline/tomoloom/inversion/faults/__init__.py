"""What a sample of the views shows to be wrong with a scan, whichever method reconstructs it."""
