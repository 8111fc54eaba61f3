"""A bucket of S3, or of a server that speaks its protocol."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import boto3
import botocore.session
from boto3.exceptions import S3UploadFailedError
from botocore import UNSIGNED, exceptions
from botocore.config import Config

from tomoloom.addresses.address import Address
from tomoloom.addresses.server import (
    CONNECTIONS,
    READ_BYTES,
    TIMEOUT_S,
    TRANSIENT_STATUSES,
    Denied,
    Interrupted,
    RemoteFile,
    changed,
)
from tomoloom.base.errors import FileFault

_BROKEN = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)


class Bucket:
    def __init__(self, address: Address) -> None:
        self._address = address
        with self._asking(address.key):
            self._client = self._connected()

    def find(self, key: str) -> RemoteFile | None:
        if not key:
            return None
        try:
            with self._asking(key):
                head = self._client.head_object(Bucket=self._address.host, Key=key)
        except _Missing:
            return None
        if head.get("ContentType", "").endswith("directory"):  # some servers show a folder as an empty object
            return None
        return RemoteFile(head["ContentLength"], head["ETag"].strip('"'))

    def list(self, folder: str, *, deep: bool) -> dict[str, RemoteFile | None]:
        request = {"Bucket": self._address.host, "Prefix": f"{folder}/" if folder else ""}
        if not deep:
            request["Delimiter"] = "/"
        found: dict[str, RemoteFile | None] = {}
        with self._asking(folder):
            for page in self._client.get_paginator("list_objects_v2").paginate(**request):
                for item in page.get("CommonPrefixes", ()):
                    found[item["Prefix"].removesuffix("/")] = None
                for item in page.get("Contents", ()):
                    if not item["Key"].endswith("/"):  # which marks a folder
                        found[item["Key"]] = RemoteFile(item["Size"], item["ETag"].strip('"'))
        return found

    def get(self, key: str, file: RemoteFile, span: slice | None) -> Iterator[bytes]:
        part = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        with self._asking(key):
            answer = self._client.get_object(Bucket=self._address.host, Key=key, **part)
            with answer["Body"]:
                if answer["ETag"].strip('"') != file.version:
                    raise changed(self._address.with_key(key))
                yield from answer["Body"].iter_chunks(READ_BYTES)

    def put(self, key: str, source: Path, replaced: RemoteFile | None) -> RemoteFile | None:
        with self._asking(key):
            try:
                self._client.upload_file(str(source), self._address.host, key)  # a large file goes in parts
            except S3UploadFailedError as failure:
                raise failure.__context__ or failure from None
        return None

    def remove(self, key: str) -> None:
        with self._asking(key):
            self._client.delete_object(Bucket=self._address.host, Key=key)

    def _connected(self) -> Any:
        core = botocore.session.get_session()
        if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
            core.get_component("credential_provider").remove("iam-role")  # it would call a host that nobody named
        access_key, _, secret_key = map(unquote, self._address.login.partition(":"))
        session = boto3.Session(access_key or None, secret_key or None, botocore_session=core)
        self._is_anonymous = session.get_credentials() is None
        config = Config(
            signature_version=UNSIGNED if self._is_anonymous else None,
            connect_timeout=TIMEOUT_S,
            read_timeout=TIMEOUT_S,
            retries={"total_max_attempts": 2},  # so that one lost part does not begin a whole upload anew
            max_pool_connections=2 * CONNECTIONS,
        )
        return session.client("s3", config=config)

    @contextmanager
    def _asking(self, key: str) -> Iterator[None]:
        """A server's own text may quote the request, so only its codes are passed on."""
        address = self._address.with_key(key)
        try:
            yield
        except exceptions.ClientError as failure:
            raise self._refusal(address, failure.response) from None
        except exceptions.SSLError:
            raise FileFault(f"{address}: the server's certificate is not trusted: see $AWS_CA_BUNDLE") from None
        except _BROKEN:
            raise Interrupted("the server cannot be reached, or its answer broke off") from None
        except exceptions.BotoCoreError as failure:  # such as a profile that does not exist
            raise FileFault(f"{address}: {str(failure).splitlines()[0]}") from None

    def _refusal(self, address: Address, answer: dict[str, Any]) -> Exception:
        status = answer["ResponseMetadata"]["HTTPStatusCode"]
        code = answer["Error"].get("Code", status)
        if status in TRANSIENT_STATUSES:
            return Interrupted(f"the server answered {code}")
        if code == "NoSuchBucket":
            return FileFault(f"{address}: there is no bucket `{address.host}`")
        if status == 404:
            return _Missing(f"{address} does not exist.")
        if status in (401, 403):
            advice = "no credentials were found" if self._is_anonymous else "check the credentials and their rights"
            return Denied(f"{address}: access is denied ({code}): {advice}")
        return FileFault(f"{address}: the server answered {code}")


class _Missing(FileFault):
    pass
