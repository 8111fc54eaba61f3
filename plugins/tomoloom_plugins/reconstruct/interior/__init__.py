"""Interior scans: what lies beside the detector is filled in from the sample's diameter, or from an overview."""
