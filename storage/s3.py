"""Connections to S3-compatible storage: pyarrow's for reading and listing, and boto3's for writing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from typing import Any, cast

import pyarrow as pa
from pyarrow import fs

TIMEOUT_SECONDS = 120
# An upload has at most 10,000 parts. pyarrow's are fixed at 10 MiB, which would end a file at 98 GiB.
PART_BYTES = 512 << 20
HELD_BYTES = 16 << 20  # of a part; a larger one waits in a temporary file


def _settings() -> tuple[int, str | None, str | None]:
    """What a client is kept for. That includes the process, since connections do not survive a fork."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return os.getpid(), os.environ.get("AWS_ENDPOINT_URL"), region


@cache
def _filesystem(process: int, endpoint: str | None, region: str | None) -> fs.FileSystem:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region, request_timeout=TIMEOUT_SECONDS)


def filesystem() -> fs.FileSystem:
    return _filesystem(*_settings())


@cache
def _client(process: int, endpoint: str | None, region: str | None) -> Any:
    import boto3
    from botocore.config import Config

    # Many compatible servers refuse the optional checksums that boto3 would add.
    config = Config(read_timeout=TIMEOUT_SECONDS, request_checksum_calculation="when_required")
    return boto3.Session().client("s3", endpoint_url=endpoint, region_name=region, config=config)


@contextmanager
def upload(path: str) -> Iterator[pa.NativeFile]:
    """Write the object `bucket/key`. It appears when the block ends, and after an exception not at all."""
    from botocore.exceptions import BotoCoreError, ClientError
    from smart_open.s3 import MultipartWriter

    bucket, _, key = path.partition("/")
    try:
        with tempfile.SpooledTemporaryFile(HELD_BYTES) as part:
            client = _client(*_settings())
            with MultipartWriter(bucket, key, PART_BYTES, client, writebuffer=cast(BytesIO, part)) as writer:
                yield pa.PythonFile(writer, "w")
    except (BotoCoreError, ClientError) as error:
        raise OSError(f"Cannot write s3://{path}: {error}") from error
