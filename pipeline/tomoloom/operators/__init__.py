"""Forward models: geometry, projectors and their back ends. Imports nothing else of tomoloom."""
