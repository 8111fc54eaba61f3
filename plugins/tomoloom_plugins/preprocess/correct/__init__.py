"""The stage `correct`, which fits the geometry and the physics to a scan's own data, and its single corrections."""
