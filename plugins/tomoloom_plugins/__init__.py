"""The built-in stages and readers. They are registered as any outside plugin is."""
