"""Files at s3:// and https:// addresses."""
