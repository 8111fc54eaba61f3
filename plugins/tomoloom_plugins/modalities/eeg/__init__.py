"""Currents in the brain, from EEG or MEG."""
