from .base import Inversion as Inversion
from .iterative import Iterative as Iterative
from .iterative import inversion_of as inversion_of
from .model import ModelInversion as ModelInversion
from .reduced import reduced_scan as reduced_scan
from .slabs import slab_bytes as slab_bytes
from .slabs import slabs_of_fbp as slabs_of_fbp
from .volumes import volume_on as volume_on
