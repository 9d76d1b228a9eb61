"""The container: an uncompressed zip of a manifest and arrays, ending in its own checksum."""

import hashlib
import io
import json
import mmap
import os
import struct
import zipfile
from math import prod
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from knnkit.atomic import Path, replacing
from knnkit.memory import require_room
from knnkit.saving.checks import plausible, require

MANIFEST = "manifest.json"
ALIGNMENT = 64
CHECKSUM_LABEL = b"sha256:"
CHECKSUM_SIZE = 64

_HEADER = struct.Struct("<26xHH")  # A member's header ends with the sizes of its name and extras.
_PADDING = struct.Struct("<HH")  # An extra field's type and size.
_PADDING_TYPE = 0xD935
_ZIP64_SIZE = 20
_READ_SIZE = 1 << 18


def is_portable(dtype: np.dtype) -> bool:
    """Whether the bytes of such an array mean the same on every machine, given their order."""
    return dtype.kind in "biufcSUMm" and dtype.char not in "gG" and dtype.itemsize > 0


def write(path: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps(manifest, ensure_ascii=False, allow_nan=False)
    with replacing(path, "w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = CHECKSUM_LABEL + bytes(CHECKSUM_SIZE)
            archive.writestr(_member(MANIFEST), text.encode("utf-8", "surrogatepass"))
            for name, array in arrays.items():
                with archive.open(_aligned(name, file.tell()), "w", force_zip64=True) as member:
                    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
                    npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                    member.write(array.reshape(-1).view(np.uint8).data)
        file.write(_checksum(file))


class Archive:
    """An open file. Its arrays outlive it, and are read-only if they are mapped."""

    def __init__(self, file: IO[bytes], mapped: bool) -> None:
        self._mapped = mapped
        self._file = file if file.seekable() else io.BytesIO(file.read())
        self._zip = zipfile.ZipFile(self._file)
        self._map: mmap.mmap | None = None
        self._size, self._n_read = self._file.seek(0, os.SEEK_END), 0

    def manifest(self) -> Any:
        return json.loads(self._zip.read(self._stored(MANIFEST)).decode("utf-8", "surrogatepass"))

    def verify(self) -> None:
        require(_checksum(self._file) == self._file.read(), "its checksum is wrong")

    def array(self, name: str) -> np.ndarray:
        member, file = self._stored(name), self._file
        file.seek(member.header_offset)
        start = file.seek(sum(_HEADER.unpack(file.read(_HEADER.size))), os.SEEK_CUR)
        require(npy.read_magic(file) == (1, 0), f"{name} is not a .npy file of version 1.0")
        shape, is_fortran, dtype = npy.read_array_header_1_0(file)
        offset, size = file.tell(), prod(plausible(shape)) * dtype.itemsize
        require(is_portable(dtype) and not is_fortran, f"{name} is an unknown kind of array")
        require(
            offset + size == start + member.file_size <= self._size,
            f"{name} is not as long as its shape says",
        )
        self._n_read += size
        require(self._n_read <= self._size, "its arrays are larger than it is")
        array = self._bytes(offset, size).view(dtype).reshape(shape)
        array = np.require(array, dtype.newbyteorder("="), "A")
        if dtype.kind in "bU":  # The only types with bit patterns that are not values.
            unit, largest = (np.uint8, 1) if dtype.kind == "b" else (np.uint32, 0x10FFFF)
            require(array.reshape(-1).view(unit).max(initial=0) <= largest, f"{name} is garbled")
        return array

    def _stored(self, name: str) -> zipfile.ZipInfo:
        member = self._zip.getinfo(name)
        require(member.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
        require(member.compress_size <= self._size, f"{name} is longer than the file")
        return member

    def _bytes(self, offset: int, size: int) -> np.ndarray:
        file: Any = self._file
        if self._mapped and not isinstance(file, io.BytesIO):
            self._map = self._map or mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return np.frombuffer(self._map, np.uint8, size, offset)
        require_room("An array", size, "Pass mmap=True")
        data = np.empty(size, np.uint8)
        file.seek(offset)
        require(file.readinto(data) == size, "it was cut short while being read")
        return data


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # Dated 1980, so that equal models make equal files.
    member.external_attr = 0o644 << 16
    return member


def _aligned(name: str, position: int) -> zipfile.ZipInfo:
    """A member whose contents are aligned. A .npy header keeps that alignment for the values."""
    size = -(position + _HEADER.size + len(name) + _PADDING.size + _ZIP64_SIZE) % ALIGNMENT
    member = _member(name)
    member.extra = _PADDING.pack(_PADDING_TYPE, size) + bytes(size)
    return member


def _checksum(file: IO[bytes]) -> bytes:
    """The digest of all that comes before the checksum, which is where this leaves the file."""
    end = file.seek(0, os.SEEK_END) - CHECKSUM_SIZE
    file.seek(0)
    digest = hashlib.sha256()
    for start in range(0, end, _READ_SIZE):
        digest.update(file.read(min(_READ_SIZE, end - start)))
    return digest.hexdigest().encode()
