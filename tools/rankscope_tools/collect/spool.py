"""A file that cannot fill the disk: it keeps how a stream began, and its latest part."""

from pathlib import Path


class Spool:
    """`NAME` is the latest part, `NAME.1` the one before, and from the third part on `NAME.2` is the first."""

    def __init__(self, path: Path, part_bytes: int) -> None:
        self._path, self._part_bytes = path, part_bytes
        self._size = self._parts = 0

    @property
    def is_full(self) -> bool:
        return self._size >= self._part_bytes

    @property
    def has_gap(self) -> bool:
        return self._parts > 2

    def write(self, data: bytes) -> None:
        if data:
            with self._path.open("ab") as file:  # closing it is what sends it to an NFS server
                file.write(data)
            self._size += len(data)

    def write_lines(self, data: bytes) -> None:
        """Begins a new part where needed: at the end of a line, or a mask would miss the secret that was cut in two."""
        if self.is_full:
            end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            if end or self._size >= 2 * self._part_bytes:
                self.write(data[:end])
                self.turn()
                data = data[end:]
        self.write(data)

    def turn(self) -> None:
        previous = self._path.with_name(f"{self._path.name}.1")
        if self._parts == 1:
            previous.replace(previous.with_suffix(".2"))
        self._path.replace(previous)
        self._path.touch()
        self._size, self._parts = 0, self._parts + 1
