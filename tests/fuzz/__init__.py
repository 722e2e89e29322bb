"""The fuzz targets and their seeds. Binary seeds are made here, so that all files stay readable."""

import io
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgpack
import numpy as np

HERE = Path(__file__).parent
TARGETS = sorted(path.stem for path in HERE.glob("targets/*.c"))


def jobs() -> Iterator[object]:
    for line in (HERE / "seeds/jobs.jsonl").read_text().splitlines():
        yield json.loads(line)


def made_seeds(target: str) -> Iterator[bytes]:
    if target == "message":
        binary = {"dtype": "complex64", "shape": [1, 2], "order": "F", "data": bytes(range(16))}
        for job in [*jobs(), {"op": "transpose", "args": {"a": binary}}]:
            yield msgpack.packb([0, 1, "run", [job]])
    if target == "document":
        yield from (json.dumps(job).encode() for job in jobs())
        yield msgpack.packb(next(jobs()))
    if target == "npy":
        for index, dtype in enumerate(["<f4", ">f8", "|b1", "<i2", ">c16", "<f2", "<u8"]):
            values = np.ones([(), (3,), (2, 3), (2, 0, 2)][index % 4], dtype, order="CF"[index % 2])
            file = io.BytesIO()
            np.lib.format.write_array(file, values, version=(1 + index % 3, 0))
            yield file.getvalue()
    if target == "sparse":
        yield from (path.read_bytes() for path in sorted(HERE.glob("../../examples/sparse/*.hsp")))
    if target == "csv":
        text = '"x";"y"\r\n1,5;-2\r\n3;4e2\r\n'
        yield from (text.encode(encoding) for encoding in ["utf-8-sig", "utf-16"])


def write_seeds(target: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in HERE.glob(f"seeds/{target}/*"):
        shutil.copy(path, folder)
    for index, seed in enumerate(made_seeds(target)):
        (folder / f"made-{index}").write_bytes(seed)
