"""A simulator of shared-memory banks that needs no GPU, and finds the layout that removes a conflict.

>>> result = simulate("float tile[32][32]", "store tile[tid.y][tid.x]", "load tile[tid.x][tid.y]")
>>> result.accesses[1].degree, result.fix.after
(32.0, 'tile[r][c ^ (r & 31)]')
"""

from warpsight.banks.access import Access, Thread
from warpsight.banks.model import WarpCost, wavefronts
from warpsight.banks.search import Fix
from warpsight.banks.simulation import Simulation, simulate
from warpsight.banks.tile import Tile

__all__ = ["Access", "Fix", "Simulation", "Thread", "Tile", "WarpCost", "simulate", "wavefronts"]
