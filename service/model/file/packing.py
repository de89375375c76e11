"""Arrays as bytes. A large description, as of thousands of columns, is compressed."""

import json

import numpy as np
import safetensors.numpy

from service.model.file.arrays import Arrays

DESCRIPTION = ("manifest", "quantiles", "histograms.", "features.")
LEAST_PACKED_BYTES = 1 << 20
# Descriptions shrink about sevenfold. The bound keeps a small file from unpacking to a huge one.
MOST_EXPANSION = 40


def safetensors_pieces(arrays: Arrays) -> list[bytes | memoryview]:
    """A safetensors file: its header, then each array's own memory.

    The library's writer makes two copies, which for a large model take a fifth of the job's time.
    """
    header, pieces, offset = {}, [], 0
    for name in sorted(arrays, key=lambda name: (-arrays[name].itemsize, name)):
        array = np.ascontiguousarray(arrays[name], arrays[name].dtype.newbyteorder("<"))
        header[name] = {
            "dtype": f"{array.dtype.kind.upper()}{8 * array.itemsize}",
            "shape": array.shape,
            "data_offsets": [offset, offset + array.nbytes],
        }
        pieces.append(array.reshape(-1).view(np.uint8).data)
        offset += array.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *pieces]


def packed(arrays: Arrays) -> Arrays:
    """With the description as one array: a safetensors file of its own, in Zstandard."""
    described = {name: array for name, array in arrays.items() if name.startswith(DESCRIPTION)}
    if sum(array.nbytes for array in described.values()) < LEAST_PACKED_BYTES:
        return arrays
    import pyarrow

    body = b"".join(safetensors_pieces(described))
    bytes_ = np.frombuffer(pyarrow.compress(body, "zstd", asbytes=True), np.uint8)
    if len(body) > MOST_EXPANSION * len(bytes_):
        return arrays
    rest = {name: array for name, array in arrays.items() if name not in described}
    return rest | {"packed.bytes": bytes_, "packed.size": np.array([len(body)], np.int64)}


def unpacked(arrays: Arrays) -> Arrays:
    """The file is untrusted. Raises ValueError, or what a missing array would."""
    if "packed.bytes" not in arrays:
        return arrays
    import pyarrow

    bytes_, size = arrays.pop("packed.bytes").tobytes(), int(arrays.pop("packed.size").item())
    if not 0 < size <= MOST_EXPANSION * len(bytes_):
        raise ValueError("its packed description claims too large a size")
    try:
        return arrays | safetensors.numpy.load(pyarrow.decompress(bytes_, size, "zstd", True))
    except OSError:
        raise ValueError("its packed description is damaged") from None
