from .files import MESH_SUFFIXES as MESH_SUFFIXES
from .files import load_mesh as load_mesh
from .mending import mended as mended
from .mesh import Mesh as Mesh
