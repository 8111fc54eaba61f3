"""All that the author of a plugin sees: stages, scenes, facts, readers, priors, models and their registry."""
