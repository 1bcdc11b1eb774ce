"""An .mrb file as a ZIP archive: extraction within size limits, and repair of the invalid XML that Slicer writes."""

import json
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from xml.parsers import expat

from lesioncad.atomic_write import StrPath, create_staging_directory, write_atomically
from lesioncad.errors import CorruptFileError, LimitExceededError, UnsupportedInputError

MAX_UNPACKED_BYTES = 2**35
MAX_EXPANSION_RATIO = 50  # of decoded bytes to archive bytes, applied above MIN_EXPANSION_LIMIT_BYTES
MIN_EXPANSION_LIMIT_BYTES = 2**29
MAX_TEXT_BYTES = 2**26  # of all text files together, because their parsers hold them in memory
MAX_ENTRY_COUNT = 20_000
MAX_XML_ELEMENT_COUNT = 100_000
MAX_XML_DEPTH = 200

_TEXT_SUFFIXES = (".mrml", ".json", ".fcsv", ".csv", ".tsv", ".txt")
# Slicer names each data file after its node, and does not escape an ampersand in that name.
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\w+);)")
# Control characters, such as the escapes of a Japanese series description, and undecodable bytes.
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Slicer reads a backslash as a separator on every platform, and VTK and SimpleITK abort on a path that is not UTF-8.
_UNSUPPORTED_PATH_CHARACTER = re.compile(r"[\\\ud800-\udfff]")


def sanitize_text(text: str | bytes | None) -> str:
    """Replace each character that XML cannot hold with an underscore. VTK returns `bytes` for invalid UTF-8."""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    return _INVALID_XML_CHARACTER.sub("_", text or "")


@contextmanager
def create_bundle_directory(*parents: StrPath) -> Iterator[Path]:
    """Yield a private temporary directory under the first writable one of `parents` whose path Slicer supports."""
    for parent in (Path(parent).resolve() for parent in (*parents, "/tmp")):
        if not _UNSUPPORTED_PATH_CHARACTER.search(parent.as_posix()) and os.access(parent, os.W_OK):
            with create_staging_directory(parent) as directory:
                yield directory
            return
    raise UnsupportedInputError(
        "No temporary directory is writable and has a UTF-8 path without backslashes. Set TMPDIR to one that does."
    )


@contextmanager
def extract_bundle(path: Path) -> Iterator[Path]:
    """Extract and validate the .mrb file at `path`, and yield the path of its repaired .mrml file.

    Raises CorruptFileError, or LimitExceededError before anything over a limit is decoded.
    """
    with create_bundle_directory(tempfile.gettempdir(), path.parent) as directory:
        with _translate_errors(path):
            with _open_archive(path) as archive:
                _extract_entries(archive, directory, path)
            files = [file for file in directory.rglob("*") if file.is_file()]
            _check_expansion(sum(map(_get_decoded_size, files)), path)
            scene_file = min((file for file in files if file.suffix == ".mrml"), key=lambda file: len(file.parts))
            repair_scene_file(scene_file)
        yield scene_file


def repair_scene_file(path: Path) -> None:
    """Rewrite an .mrml file as valid XML. Raises `expat.ExpatError` if it is truncated or malformed."""
    xml = _repair_xml(path.read_bytes())
    _validate_xml(xml)
    path.write_bytes(xml)


def mend(path: StrPath, output: StrPath) -> None:
    """Copy the .mrb file at `path` to `output`, escaping what Slicer left invalid in its XML. Both may be one path."""
    path = Path(path)
    with (
        write_atomically(output) as temporary_path,
        _translate_errors(path),
        _open_archive(path) as source_archive,
        zipfile.ZipFile(temporary_path, "w") as output_archive,
    ):
        for entry in source_archive.infolist():
            if entry.filename.endswith(".mrml") and not _is_macos_metadata(entry):
                output_archive.writestr(entry, _repair_xml(source_archive.read(entry)))
            else:
                with source_archive.open(entry) as source, output_archive.open(entry, "w") as target:
                    shutil.copyfileobj(source, target)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (LimitExceededError, UnsupportedInputError):
        raise
    except UnicodeError as error:
        raise UnsupportedInputError(
            f"{path.name} contains a file name that is not UTF-8. Save the scene again under an ASCII name."
        ) from error
    except OSError as error:
        raise CorruptFileError(
            f"{path.name} cannot be extracted: {error.strerror}. Check the file and the free temporary space."
        ) from error
    except (EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, expat.ExpatError) as error:
        raise CorruptFileError(
            f"{path.name} is not a complete Slicer scene. Choose an .mrb file saved from a review."
        ) from error


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open an archive whose declared sizes are within the limits. `zipfile` never reads past a declared size."""
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if len(entries) > MAX_ENTRY_COUNT:
            raise LimitExceededError(f"{path.name} has {len(entries):,} entries; the limit is {MAX_ENTRY_COUNT:,}.")
        # `zipfile` decompresses bzip2 and LZMA without a limit on the output.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise UnsupportedInputError(f"{path.name} uses a compression other than Deflate. Save it from Slicer.")
        text_bytes = sum(entry.file_size for entry in entries if entry.filename.lower().endswith(_TEXT_SUFFIXES))
        if text_bytes > MAX_TEXT_BYTES:
            raise LimitExceededError(
                f"{path.name} holds {text_bytes >> 20:,} MiB of XML, JSON and tables; the limit is "
                f"{MAX_TEXT_BYTES >> 20} MiB. Save the review in a scene of its own."
            )
        _check_expansion(sum(entry.file_size for entry in entries), path)
        yield archive


def _extract_entries(archive: zipfile.ZipFile, directory: Path, path: Path) -> None:
    for entry in archive.infolist():
        if ".." in Path(entry.filename).parts:
            raise UnsupportedInputError(f"{path.name} has an entry outside its own directory. Save it from Slicer.")
        if not _is_macos_metadata(entry):
            archive.extract(entry, directory)


def _is_macos_metadata(entry: zipfile.ZipInfo) -> bool:
    return entry.filename.startswith("__MACOSX/")


def _check_expansion(decoded_bytes: int, path: Path) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(MIN_EXPANSION_LIMIT_BYTES, MAX_EXPANSION_RATIO * path.stat().st_size))
    if decoded_bytes > limit:
        raise LimitExceededError(
            f"{path.name} decompresses to {decoded_bytes >> 20:,} MiB; the limit for a file of its size is "
            f"{limit >> 20:,} MiB. Save the scene without compression, or with fewer images."
        )


def _get_decoded_size(path: Path) -> int:
    """Return the bytes that Slicer would decode from an extracted file, which may be compressed itself."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        json.loads(sanitize_text(path.read_bytes()))  # Slicer's parser overflows the stack on deep nesting
    elif suffix in (".mrb", ".zip"):
        with zipfile.ZipFile(path) as archive:
            return sum(entry.file_size for entry in archive.infolist())
    elif suffix in (".nrrd", ".nhdr", ".nii", ".gz", ".mha", ".mhd"):
        import SimpleITK as sitk  # it is slow to import

        with suppress(RuntimeError):  # Slicer reports an unreadable header
            header = sitk.ImageFileReader()
            header.SetFileName(str(path))
            header.ReadImageInformation()
            component_bytes = sitk.Image([1, 1, 1], header.GetPixelID()).GetSizeOfPixelComponent()
            return prod(header.GetSize()) * header.GetNumberOfComponents() * component_bytes
    return path.stat().st_size


def _repair_xml(xml: bytes) -> bytes:
    return _BARE_AMPERSAND.sub("&amp;", sanitize_text(xml)).encode()


def _validate_xml(xml: bytes) -> None:
    element_count = depth = 0

    def on_start(*_: object) -> None:
        nonlocal element_count, depth
        element_count, depth = element_count + 1, depth + 1
        if element_count > MAX_XML_ELEMENT_COUNT or depth > MAX_XML_DEPTH:
            raise LimitExceededError(
                f"The scene has over {MAX_XML_ELEMENT_COUNT:,} XML elements, or nests them over {MAX_XML_DEPTH} deep."
            )

    def on_end(_: str) -> None:
        nonlocal depth
        depth -= 1

    def on_doctype(*_: object) -> None:
        raise UnsupportedInputError("The scene's XML has a DOCTYPE, which Slicer never writes. Save it from Slicer.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = on_start, on_end
    parser.StartDoctypeDeclHandler = on_doctype  # its entities could expand without a limit
    parser.Parse(xml, True)
