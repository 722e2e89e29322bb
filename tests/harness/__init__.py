"""What end-to-end tests and benchmarks share: a client, shared arrays and private daemons."""

from .arrays import Ref, Shared, View, integers, random_array
from .daemon import Daemon, eventually, make_certificate
from .machine import BUILD, ROOT, Sandbox, oclgrind_library, sanitizer_variables
from .rpc import Client, RpcError, job, refused

__all__ = [
    "BUILD",
    "ROOT",
    "Client",
    "Daemon",
    "Ref",
    "RpcError",
    "Sandbox",
    "Shared",
    "View",
    "eventually",
    "integers",
    "job",
    "make_certificate",
    "oclgrind_library",
    "random_array",
    "refused",
    "sanitizer_variables",
]
