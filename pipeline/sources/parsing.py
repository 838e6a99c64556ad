"""Errors of the libraries that parse files, as errors of ours."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from ...storage.errors import InfoMLPError, InputError, ResourceError


@contextmanager
def parsing(file: object) -> Iterator[None]:
    """Turn a parser's complaint into an error that names the file."""
    try:
        yield
    except (InfoMLPError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{file} is missing.") from None
    except (ValueError, KeyError, IndexError, TypeError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and (error.errno or "AWS Error" in str(error)):
            raise ResourceError(f"Cannot read {file}: {error}. Run the same command once that is mended.") from error
        reason = str(error).splitlines()[0][:160] if str(error) else type(error).__name__
        raise InputError(
            f"{file} is cut short or is not in the expected format ({reason}). Fetch or save it again."
        ) from error
