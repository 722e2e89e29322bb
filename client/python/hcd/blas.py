"""The routines of BLAS, under their reference names without the type's letter."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeAlias, TypeVar, Unpack

from numpy.typing import NDArray

from .arrays import Array
from .jobs import Job, Options
from .results import Collector, array_collector, collect_number, collect_pair

Dense: TypeAlias = NDArray[Any] | Array
Input: TypeAlias = Any  # also what numpy.asarray takes, and what has __dlpack__
Output: TypeAlias = Dense | list[Any]
Trans: TypeAlias = Literal["N", "T", "C"]
Uplo: TypeAlias = Literal["U", "L"]
Side: TypeAlias = Literal["L", "R"]
Diag: TypeAlias = Literal["N", "U"]
Precision: TypeAlias = Literal["auto", "ieee", "fast"]

# What stands for an array, two arrays and a number: those, futures of them, or a stored job's id.
A = TypeVar("A")
P = TypeVar("P")
N = TypeVar("N")

_COLLECTORS: dict[tuple[str, ...], Collector] = {
    (): collect_number,
    ("x", "y"): collect_pair,
    **{(name,): array_collector(name) for name in ("a", "ap", "b", "c", "x", "y")},
}


class Blas(ABC, Generic[A, P, N]):
    """An output that is passed is updated in place, and returned. One that is left out is made."""

    _can_keep = True

    @abstractmethod
    def _perform(self, job: Job, collect: Collector) -> Any: ...

    def _routine(
        self,
        name: str,
        arguments: dict[str, Any],
        reads: tuple[str, ...],
        writes: tuple[str, ...] = (),
    ) -> Any:
        """`arguments` are the locals of the routine's method."""
        values = arguments.copy()
        del values["self"]
        job = Job(name, values.pop("options"))
        for operand in reads:
            job.read(operand, values.pop(operand))
        for operand in writes:
            if (array := values.pop(operand)) is not None:
                job.write(operand, array, operand)
        job.values = values
        return self._produce(job, writes)

    def _produce(self, job: Job, outputs: tuple[str, ...]) -> Any:
        """What is made from a shared array is shared too, and stays on the device."""
        is_made = outputs and not job.written
        if job.reads_shared and is_made and self._can_keep and job.options.get("keep") is None:
            job.options["keep"] = True
        return self._perform(job, _COLLECTORS[outputs])

    # Level 1

    def swap(self, x: Output, y: Output, **options: Unpack[Options]) -> P:
        """Exchanges x and y."""
        return self._routine("swap", locals(), (), ("x", "y"))

    def copy(self, x: Input, y: Output | None = None, **options: Unpack[Options]) -> A:
        """y = x"""
        return self._routine("copy", locals(), ("x",), ("y",))

    def scal(self, x: Output, *, alpha: complex = 1, **options: Unpack[Options]) -> A:
        """x = alpha x"""
        return self._routine("scal", locals(), (), ("x",))

    def axpy(self, x: Input, y: Output, *, alpha: complex = 1, **options: Unpack[Options]) -> A:
        """y = alpha x + y"""
        return self._routine("axpy", locals(), ("x",), ("y",))

    def rot(self, x: Output, y: Output, *, c: float, s: float, **options: Unpack[Options]) -> P:
        """(x, y) = (c x + s y, c y - s x)"""
        return self._routine("rot", locals(), (), ("x", "y"))

    def rotm(
        self,
        x: Output,
        y: Output,
        *,
        param: Sequence[float] | NDArray[Any],
        **options: Unpack[Options],
    ) -> P:
        """(x, y) = (h11 x + h12 y, h21 x + h22 y), where param is [flag, h11, h21, h12, h22]."""
        return self._routine("rotm", locals(), (), ("x", "y"))

    def dot(self, x: Input, y: Input, **options: Unpack[Options]) -> N:
        """The sum of x y, for real vectors."""
        return self._routine("dot", locals(), ("x", "y"))

    def dotu(self, x: Input, y: Input, **options: Unpack[Options]) -> N:
        """The sum of x y."""
        return self._routine("dotu", locals(), ("x", "y"))

    def dotc(self, x: Input, y: Input, **options: Unpack[Options]) -> N:
        """The sum of conj(x) y."""
        return self._routine("dotc", locals(), ("x", "y"))

    def dsdot(self, x: Input, y: Input, **options: Unpack[Options]) -> N:
        """The sum of x y in float64, for float32 vectors."""
        return self._routine("dsdot", locals(), ("x", "y"))

    def sdsdot(self, x: Input, y: Input, *, sb: float = 0, **options: Unpack[Options]) -> N:
        """sb + dsdot(x, y), rounded to float32."""
        return self._routine("sdsdot", locals(), ("x", "y"))

    def nrm2(self, x: Input, **options: Unpack[Options]) -> N:
        """The Euclidean norm."""
        return self._routine("nrm2", locals(), ("x",))

    def asum(self, x: Input, **options: Unpack[Options]) -> N:
        """The sum of |re| + |im|."""
        return self._routine("asum", locals(), ("x",))

    def iamax(self, x: Input, **options: Unpack[Options]) -> N:
        """The first index, from 0, of the largest |re| + |im|; -1 if x is empty."""
        return self._routine("iamax", locals(), ("x",))

    # Level 2

    def gemv(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        trans: Trans = "N",
        alpha: complex = 1,
        beta: complex = 0,
        **options: Unpack[Options],
    ) -> A:
        """y = alpha a x + beta y"""
        return self._routine("gemv", locals(), ("a", "x"), ("y",))

    def gbmv(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        kl: int,
        ku: int,
        m: int | None = None,
        trans: Trans = "N",
        alpha: complex = 1,
        beta: complex = 0,
        **options: Unpack[Options],
    ) -> A:
        """gemv for a band of m rows, with kl diagonals below the main one and ku above."""
        return self._routine("gbmv", locals(), ("a", "x"), ("y",))

    def symv(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        uplo: Uplo,
        alpha: float = 1,
        beta: float = 0,
        **options: Unpack[Options],
    ) -> A:
        """gemv for a real symmetric matrix."""
        return self._routine("symv", locals(), ("a", "x"), ("y",))

    def sbmv(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        uplo: Uplo,
        k: int | None = None,
        alpha: float = 1,
        beta: float = 0,
        **options: Unpack[Options],
    ) -> A:
        """gemv for a real symmetric band."""
        return self._routine("sbmv", locals(), ("a", "x"), ("y",))

    def hemv(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        uplo: Uplo,
        alpha: complex = 1,
        beta: complex = 0,
        **options: Unpack[Options],
    ) -> A:
        """gemv for a Hermitian matrix."""
        return self._routine("hemv", locals(), ("a", "x"), ("y",))

    def hbmv(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        uplo: Uplo,
        k: int | None = None,
        alpha: complex = 1,
        beta: complex = 0,
        **options: Unpack[Options],
    ) -> A:
        """gemv for a Hermitian band."""
        return self._routine("hbmv", locals(), ("a", "x"), ("y",))

    def hpmv(
        self,
        ap: Input,
        x: Input,
        y: Output | None = None,
        *,
        uplo: Uplo,
        alpha: complex = 1,
        beta: complex = 0,
        **options: Unpack[Options],
    ) -> A:
        """gemv for a packed Hermitian matrix."""
        return self._routine("hpmv", locals(), ("ap", "x"), ("y",))

    def trmv(
        self,
        a: Input,
        x: Output,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        diag: Diag = "N",
        **options: Unpack[Options],
    ) -> A:
        """x = a x, for a triangle."""
        return self._routine("trmv", locals(), ("a",), ("x",))

    def tbmv(
        self,
        a: Input,
        x: Output,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        diag: Diag = "N",
        k: int | None = None,
        **options: Unpack[Options],
    ) -> A:
        """trmv for a band."""
        return self._routine("tbmv", locals(), ("a",), ("x",))

    def tpmv(
        self,
        ap: Input,
        x: Output,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        diag: Diag = "N",
        **options: Unpack[Options],
    ) -> A:
        """trmv for a packed triangle."""
        return self._routine("tpmv", locals(), ("ap",), ("x",))

    def trsv(
        self,
        a: Input,
        x: Output,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        diag: Diag = "N",
        **options: Unpack[Options],
    ) -> A:
        """x = inverse(a) x, for a triangle."""
        return self._routine("trsv", locals(), ("a",), ("x",))

    def tbsv(
        self,
        a: Input,
        x: Output,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        diag: Diag = "N",
        k: int | None = None,
        **options: Unpack[Options],
    ) -> A:
        """trsv for a band."""
        return self._routine("tbsv", locals(), ("a",), ("x",))

    def tpsv(
        self,
        ap: Input,
        x: Output,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        diag: Diag = "N",
        **options: Unpack[Options],
    ) -> A:
        """trsv for a packed triangle."""
        return self._routine("tpsv", locals(), ("ap",), ("x",))

    def ger(
        self, x: Input, y: Input, a: Output, *, alpha: float = 1, **options: Unpack[Options]
    ) -> A:
        """a += alpha x y^T, for real arrays."""
        return self._routine("ger", locals(), ("x", "y"), ("a",))

    def geru(
        self, x: Input, y: Input, a: Output, *, alpha: complex = 1, **options: Unpack[Options]
    ) -> A:
        """a += alpha x y^T"""
        return self._routine("geru", locals(), ("x", "y"), ("a",))

    def gerc(
        self, x: Input, y: Input, a: Output, *, alpha: complex = 1, **options: Unpack[Options]
    ) -> A:
        """a += alpha x y^H"""
        return self._routine("gerc", locals(), ("x", "y"), ("a",))

    def syr(
        self, x: Input, a: Output, *, uplo: Uplo, alpha: float = 1, **options: Unpack[Options]
    ) -> A:
        """a += alpha x x^T, in one triangle of a real matrix."""
        return self._routine("syr", locals(), ("x",), ("a",))

    def spr(
        self, x: Input, ap: Output, *, uplo: Uplo, alpha: float = 1, **options: Unpack[Options]
    ) -> A:
        """syr for a packed matrix."""
        return self._routine("spr", locals(), ("x",), ("ap",))

    def her(
        self, x: Input, a: Output, *, uplo: Uplo, alpha: float = 1, **options: Unpack[Options]
    ) -> A:
        """a += alpha x x^H, in one triangle."""
        return self._routine("her", locals(), ("x",), ("a",))

    def hpr(
        self, x: Input, ap: Output, *, uplo: Uplo, alpha: float = 1, **options: Unpack[Options]
    ) -> A:
        """her for a packed matrix."""
        return self._routine("hpr", locals(), ("x",), ("ap",))

    def syr2(
        self,
        x: Input,
        y: Input,
        a: Output,
        *,
        uplo: Uplo,
        alpha: float = 1,
        **options: Unpack[Options],
    ) -> A:
        """a += alpha (x y^T + y x^T), in one triangle of a real matrix."""
        return self._routine("syr2", locals(), ("x", "y"), ("a",))

    def spr2(
        self,
        x: Input,
        y: Input,
        ap: Output,
        *,
        uplo: Uplo,
        alpha: float = 1,
        **options: Unpack[Options],
    ) -> A:
        """syr2 for a packed matrix."""
        return self._routine("spr2", locals(), ("x", "y"), ("ap",))

    def her2(
        self,
        x: Input,
        y: Input,
        a: Output,
        *,
        uplo: Uplo,
        alpha: complex = 1,
        **options: Unpack[Options],
    ) -> A:
        """a += alpha x y^H + conj(alpha) y x^H, in one triangle."""
        return self._routine("her2", locals(), ("x", "y"), ("a",))

    def hpr2(
        self,
        x: Input,
        y: Input,
        ap: Output,
        *,
        uplo: Uplo,
        alpha: complex = 1,
        **options: Unpack[Options],
    ) -> A:
        """her2 for a packed matrix."""
        return self._routine("hpr2", locals(), ("x", "y"), ("ap",))

    # Level 3

    def gemm(
        self,
        a: Input,
        b: Input,
        c: Output | None = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        transa: Trans = "N",
        transb: Trans = "N",
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """c = alpha a b + beta c"""
        return self._routine("gemm", locals(), ("a", "b"), ("c",))

    def gemm_batched(
        self,
        a: Input,
        b: Input,
        c: Output | None = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        transa: Trans = "N",
        transb: Trans = "N",
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """gemm for each index of a first dimension. All share a factor that has only two."""
        return self._routine("gemm_batched", locals(), ("a", "b"), ("c",))

    def symm(
        self,
        a: Input,
        b: Input,
        c: Output | None = None,
        *,
        uplo: Uplo,
        side: Side = "L",
        alpha: complex = 1,
        beta: complex = 0,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """gemm for a symmetric a, on either side of b."""
        return self._routine("symm", locals(), ("a", "b"), ("c",))

    def hemm(
        self,
        a: Input,
        b: Input,
        c: Output | None = None,
        *,
        uplo: Uplo,
        side: Side = "L",
        alpha: complex = 1,
        beta: complex = 0,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """gemm for a Hermitian a, on either side of b."""
        return self._routine("hemm", locals(), ("a", "b"), ("c",))

    def syrk(
        self,
        a: Input,
        c: Output | None = None,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        alpha: complex = 1,
        beta: complex = 0,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """c = alpha a a^T + beta c, in one triangle; in both if c is left out."""
        return self._routine("syrk", locals(), ("a",), ("c",))

    def herk(
        self,
        a: Input,
        c: Output | None = None,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        alpha: float = 1,
        beta: float = 0,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """c = alpha a a^H + beta c, as in syrk."""
        return self._routine("herk", locals(), ("a",), ("c",))

    def syr2k(
        self,
        a: Input,
        b: Input,
        c: Output | None = None,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        alpha: complex = 1,
        beta: complex = 0,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """c = alpha (a b^T + b a^T) + beta c, as in syrk."""
        return self._routine("syr2k", locals(), ("a", "b"), ("c",))

    def her2k(
        self,
        a: Input,
        b: Input,
        c: Output | None = None,
        *,
        uplo: Uplo,
        trans: Trans = "N",
        alpha: complex = 1,
        beta: float = 0,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """c = alpha a b^H + conj(alpha) b a^H + beta c, as in syrk."""
        return self._routine("her2k", locals(), ("a", "b"), ("c",))

    def trmm(
        self,
        a: Input,
        b: Output,
        *,
        uplo: Uplo,
        side: Side = "L",
        transa: Trans = "N",
        diag: Diag = "N",
        alpha: complex = 1,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """b = alpha a b, or alpha b a, for a triangle."""
        return self._routine("trmm", locals(), ("a",), ("b",))

    def trsm(
        self,
        a: Input,
        b: Output,
        *,
        uplo: Uplo,
        side: Side = "L",
        transa: Trans = "N",
        diag: Diag = "N",
        alpha: complex = 1,
        precision: Precision = "auto",
        **options: Unpack[Options],
    ) -> A:
        """b = alpha inverse(a) b, or alpha b inverse(a), for a triangle."""
        return self._routine("trsm", locals(), ("a",), ("b",))


# A parameter has the same default in every routine, and it is the daemon's too.
DEFAULTS: dict[str, Any] = {
    name: value
    for routine in vars(Blas).values()
    for name, value in (getattr(routine, "__kwdefaults__", None) or {}).items()
}
