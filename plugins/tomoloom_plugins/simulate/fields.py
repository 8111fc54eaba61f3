"""The columns of a table of solids. The center and the radii take three each, as (x, y, z)."""

CENTER = 0
RADII = 3
TURN = 6
IS_CYLINDER = 7
VALUE = 8
MATERIAL = 9
TILT = 10
FIELDS = 11

Triple = tuple[float, float, float]
