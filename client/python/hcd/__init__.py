"""Run jobs on the CPUs, GPUs and DSPs that an hcd daemon shares.

>>> import hcd
>>> hcd.connect().gemm([[1, 2], [3, 4]], [[5, 6], [7, 8]])
array([[19., 22.],
       [43., 50.]])

`hcd.tensorflow` and `hcd.dask` are imported separately, and need those packages.
"""

from ._native import VERSION
from .arrays import Array, SparseArray
from .connection import Connection, connect
from .errors import (
    BadArgument,
    BadProgram,
    BadShape,
    BadType,
    Cancelled,
    Denied,
    Disconnected,
    Error,
    NoDaemon,
    NotConverged,
    NotFound,
    OutOfMemory,
)
from .futures import Future, Progress
from .jobs import InOut, Local, Options, Out
from .results import Result

__version__ = VERSION
__all__ = [
    "Array",
    "BadArgument",
    "BadProgram",
    "BadShape",
    "BadType",
    "Cancelled",
    "Connection",
    "Denied",
    "Disconnected",
    "Error",
    "Future",
    "InOut",
    "Local",
    "NoDaemon",
    "NotConverged",
    "NotFound",
    "Options",
    "Out",
    "OutOfMemory",
    "Progress",
    "Result",
    "SparseArray",
    "connect",
]
