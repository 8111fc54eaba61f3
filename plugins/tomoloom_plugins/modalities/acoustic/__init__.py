"""Maps of sound sources, from a microphone array."""
