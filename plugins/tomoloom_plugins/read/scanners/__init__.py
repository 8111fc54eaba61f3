"""The files of laboratory scanners."""
