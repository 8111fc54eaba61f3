"""How `find_center` finds the axis, and sets it upright."""
