"""Archives of small files, each given as a name and its text or bytes."""

import io
import tarfile
import zipfile
from pathlib import Path

from tests.formats.reading import COMPRESSORS

_ENDINGS = {".gz": "gzip", ".tgz": "gzip", ".bz2": "bzip2", ".xz": "xz", ".zst": "zstd"}


def pack(path, files, method=zipfile.ZIP_DEFLATED):
    """The kind goes by the path's ending. In a tar, a dict in place of content sets the header's fields."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    items = files.items() if isinstance(files, dict) else files
    items = [(name, value.encode() if isinstance(value, str) else value) for name, value in items]
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w", method) as archive:
            for name, content in items:
                archive.writestr(name, content)
        return path
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in items:
            header = tarfile.TarInfo(name)
            for field, value in (content if isinstance(content, dict) else {"size": len(content)}).items():
                setattr(header, field, value)
            archive.addfile(header, None if isinstance(content, dict) else io.BytesIO(content))
    path.write_bytes(COMPRESSORS.get(_ENDINGS.get(path.suffix), bytes)(buffer.getvalue()))
    return path
