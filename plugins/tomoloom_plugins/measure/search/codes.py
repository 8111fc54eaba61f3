"""What a voxel is marked as. The order matters: ranges of marks stand for groups."""

MATERIAL = 0
BRIGHT = 1  # denser than the material: the blur around an inclusion
UNSEEN = 2  # padding, or not finite
AIR = 3  # around the part, or in a bore, a pocket or a slot
DENSE = 4  # an inclusion or an insert
# Missing material:
DIFFUSE = 5  # in a zone of sponge or powder
HINT = 6  # in a sheet that noise or an artifact could make, though not over a wide area
FAINT = 7  # in a valley that barely stands out
CLEAR = 8  # in one that plainly does
VOID = 9  # less than half material
ENCLOSED = 10  # the same, in a cavity that the air does not enter
WIDE = 11  # so far from the material that it is air, if air reaches it
SEED = 12  # the same, where it surely is air
COUNT = 13
