"""From YAML to validated steps: sweeps, triggers, the schema and the reference."""
