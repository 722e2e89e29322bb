"""Failures that the daemon or libhcd report."""

import contextlib
from collections.abc import Iterator


class Error(Exception):
    """`code` is the protocol's name for the failure, and `log` is what a compiler said, if any."""

    code = ""
    log = ""


class BadArgument(Error, ValueError):
    """An argument is missing, unknown or unfit."""


class BadShape(Error, ValueError):
    """Sizes disagree."""


class BadType(Error, TypeError):
    """An array's element type does not suit the operation."""


class BadProgram(Error):
    """A kernel, a MapReduce program or a sparse program does not compile."""


class NotConverged(Error, ArithmeticError):
    """A loop reached its limit."""


class NotFound(Error, LookupError):
    """There is no such array or job."""


class Denied(Error, PermissionError):
    """This user may not do that."""


class OutOfMemory(Error, MemoryError):
    """The daemon's memory is used up."""


class Cancelled(Error):
    """The job was cancelled."""


class Disconnected(Error, ConnectionError):
    """The connection is closed or broken, or its daemon is stopping. Make a new one."""


class NoDaemon(Error, ConnectionError):
    """No daemon answers at the address."""


_CLASSES: dict[str, type[Error]] = {
    "bad_argument": BadArgument,
    "unknown_op": BadArgument,
    "unknown_method": BadArgument,
    "bad_shape": BadShape,
    "bad_type": BadType,
    "bad_program": BadProgram,
    "build_failed": BadProgram,
    "not_converged": NotConverged,
    "not_found": NotFound,
    "denied": Denied,
    "out_of_memory": OutOfMemory,
    "cancelled": Cancelled,
    "disconnected": Disconnected,
    "stopping": Disconnected,
    "no_daemon": NoDaemon,
}


def from_status(code: str, message: bytes, log: bytes) -> Error:
    """What the extension module raises."""
    error = _CLASSES.get(code, Error)(message.decode(errors="replace"))
    error.code, error.log = code, log.decode(errors="replace")
    if error.log:
        error.add_note(error.log.rstrip())
    return error


@contextlib.contextmanager
def importing(purpose: str, requirement: str) -> Iterator[None]:
    """Brackets the import of an optional package."""
    try:
        yield
    except ImportError as error:
        advice = f"{purpose} needs a package that is missing ({error}): pip install '{requirement}'"
        raise ImportError(advice, name=error.name) from error
