"""As much of Cloud Storage's JSON API as gcsfs and daskup use, with the permissions of its roles."""

import base64
import hashlib
import itertools
import json
import os
import re
import threading
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import quote, unquote

from tests.testbeds.google import metadata
from tests.testbeds.google.web import Reply, Request, Server, error

# Only the permissions on buckets and objects.
ROLES = {
    "bucketViewer": {"buckets.get", "buckets.list"},
    "legacyBucketReader": {"buckets.get", "objects.list"},
    "objectCreator": {"objects.create"},
    "objectUser": {"objects.create", "objects.delete", "objects.get", "objects.list", "objects.update"},
    "objectViewer": {"objects.get", "objects.list"},
}


class _RefusedError(Exception):
    """Its arguments are the status and the message."""


class Storage:
    def __init__(self, address="127.0.0.1"):
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self.before_request = lambda: None
        self.reset()
        self._api, self._metadata = Server(address, self._respond), Server(address, metadata.respond)
        self.env = {
            # At a plain http address gcsfs skips its gRPC lookup of the bucket's layout.
            "STORAGE_EMULATOR_HOST": self._api.url,
            "GCE_METADATA_HOST": self._metadata.host,
            "GCE_METADATA_IP": self._metadata.host,
            # A login of the developer's own would come before the metadata server.
            "CLOUDSDK_CONFIG": os.devnull,
            "GOOGLE_APPLICATION_CREDENTIALS": "",
        }

    def reset(self):
        self._buckets, self._permissions, self._uploads = {}, {}, {}
        self.log = []  # ("write" or "delete", bucket, name)
        self.denied = []  # Permissions. gcsfs hides some refusals behind other errors.

    def grant(self, bucket, roles):
        """Creates the bucket if need be, and replaces the roles that the metadata server's account has."""
        self._buckets.setdefault(bucket, {})
        self._permissions[bucket] = set().union(
            *(ROLES[each.removeprefix("roles/storage.")] for each in roles)
        )

    def objects(self, bucket):
        """None if there is no such bucket."""
        with self._lock:
            if bucket not in self._buckets:
                return None
            return {name: data for name, (data, _) in self._buckets[bucket].items()}

    def close(self):
        self._api.close()
        self._metadata.close()

    def respond_to_owner(self, request):
        """For a caller who has signed in already, and may do everything."""
        return self._respond(request, is_owner=True)

    def _respond(self, request, is_owner=False):
        self.before_request()
        with self._lock:
            self._is_owner = is_owner
            return self._route(request)

    def _route(self, request):
        if request.token != metadata.TOKEN and not self._is_owner:
            return error(
                401, "Invalid Credentials" if request.token else "Anonymous caller does not have access"
            )
        routes = {
            "GET /storage/v1/b": self._list_buckets,
            "GET /storage/v1/b/([^/]+)/?": self._get_bucket,
            "DELETE /storage/v1/b/([^/]+)": self._delete_bucket,
            "POST /storage/v1/b/?": self._create_bucket,
            "GET /storage/v1/b/([^/]+)/o/?": self._list,
            "GET (?:/download)?/storage/v1/b/([^/]+)/o/(.+)": self._get,
            "DELETE /storage/v1/b/([^/]+)/o/(.+)": self._delete,
            "(?:POST|PUT|DELETE) /upload/storage/v1/b/([^/]+)/o": self._upload,
            "POST /batch/storage/v1": self._batch,
        }
        for pattern, handle in routes.items():
            if found := re.fullmatch(pattern, f"{request.method} {request.path}"):
                try:
                    return handle(request, *map(unquote, found.groups()))
                except _RefusedError as refusal:
                    return error(*refusal.args)
        return error(400, f"The testbed does not implement {request.method} {request.path}")

    def _open(self, bucket, permission):
        if bucket not in self._buckets:
            raise _RefusedError(404, "The specified bucket does not exist.")
        if permission not in self._permissions[bucket] and not self._is_owner:
            self._deny(permission, bucket)
        return self._buckets[bucket]

    def _deny(self, permission, what):
        self.denied.append(f"storage.{permission}")
        raise _RefusedError(403, f"{metadata.ACCOUNT} does not have storage.{permission} access to {what}.")

    def _find(self, bucket, name, permission):
        if not (found := self._open(bucket, permission).get(name)):
            raise _RefusedError(404, f"No such object: {bucket}/{name}")
        return found

    def _list_buckets(self, request):
        if not self._is_owner:
            self._deny("buckets.list", "the project")
        found = [{"name": each} for each in self._buckets if each.startswith(request.query.get("prefix", ""))]
        return Reply({"items": found} if found else {})

    def _get_bucket(self, _, bucket):
        self._open(bucket, "buckets.get")
        return Reply({"kind": "storage#bucket", "id": bucket, "name": bucket, "storageClass": "STANDARD"})

    def _delete_bucket(self, _, bucket):
        if self._open(bucket, "buckets.delete"):
            raise _RefusedError(409, "The bucket you tried to delete is not empty.")
        del self._buckets[bucket]
        return Reply(status=204)

    def _create_bucket(self, *_):
        self._deny("buckets.create", "the project")

    def _list(self, request, bucket):
        objects, query = self._open(bucket, "objects.list"), request.query
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        entries = {}  # A folder's is None.
        glob = re.escape(query.get("matchGlob", "**")).replace(r"\*\*", "(?s:.*)").replace(r"\*", "[^/]*")
        for name in sorted(each for each in objects if each.startswith(prefix) and re.fullmatch(glob, each)):
            if delimiter and (end := name.find(delimiter, len(prefix))) >= 0:
                entries[name[: end + len(delimiter)]] = None
            else:
                entries[name] = objects[name][1]
        names = [name for name in entries if name > query.get("pageToken", "")]
        page = names[: min(int(query.get("maxResults", 1000)), 1000)]
        listing = {
            "kind": "storage#objects",
            "items": [entries[name] for name in page if entries[name]],
            "prefixes": [name for name in page if not entries[name]],
            "nextPageToken": page != names and page[-1],
        }
        return Reply({key: value for key, value in listing.items() if value})

    def _get(self, request, bucket, name):
        data, resource = self._find(bucket, name, "objects.get")
        if request.query.get("alt") != "media":
            return Reply(resource)
        if not (wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))):
            return Reply(data)
        first, last = wanted.groups()
        start = int(first) if first else max(len(data) - int(last), 0)
        if not (part := data[start : int(last) + 1 if first and last else None]):
            raise _RefusedError(416, "Request range not satisfiable")
        return Reply(part, 206, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"})

    def _delete(self, _, bucket, name):
        self._find(bucket, name, "objects.delete")
        del self._buckets[bucket][name]
        self.log.append(("delete", bucket, name))
        return Reply(status=204)

    def _batch(self, request):
        text = ""
        for method, target in re.findall(r"^([A-Z]+) (\S+) HTTP/1.1", request.body.decode(), re.MULTILINE):
            reply = self._route(Request(method, request.origin, target, request.headers))
            status = f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}"
            text += f"--batch_part\r\nContent-Type: application/http\r\n\r\n{status}\r\n\r\n"
            text += f"{reply.body.decode()}\r\n"
        return Reply(
            f"{text}--batch_part--\r\n", 200, {"Content-Type": "multipart/mixed; boundary=batch_part"}
        )

    def _upload(self, request, bucket):
        query = request.query
        if "upload_id" in query:
            return self._resume(request, bucket, query["upload_id"])
        if query.get("uploadType") == "media":
            return self._store(bucket, query, request.body)
        if query.get("uploadType") == "multipart":
            boundary = re.escape(request.headers.get_boundary().encode())
            part = rb"--%b\r?\n.*?\r?\n\r?\n" % boundary
            # The data may itself end in a carriage return, so the line ending is that of the first line.
            ending = b"\r\n" if request.body.partition(b"\n")[0].endswith(b"\r") else b"\n"
            pattern = rb"%b(.*?)%b(.*)%b--%b--" % (part, part, ending, boundary)
            details, data = re.match(pattern, request.body, re.DOTALL).groups()
            return self._store(bucket, query | json.loads(details), data)
        details, number = query | json.loads(request.body or "{}"), str(next(self._numbers))
        self._may_write(bucket, details)
        self._uploads[number] = details, bytearray()
        location = f"{request.origin}{request.path}?uploadType=resumable&upload_id={number}"
        return Reply(headers={"Location": location})

    def _resume(self, request, bucket, number):
        if number not in self._uploads:
            raise _RefusedError(404, "No such upload")
        if request.method == "DELETE":
            del self._uploads[number]
            return Reply(status=499)
        details, data = self._uploads[number]
        start, total = re.fullmatch(r"bytes (\d*).*/(.+)", request.headers["Content-Range"]).groups()
        if start:
            data[int(start) :] = request.body
        if total != str(len(data)):
            return Reply(status=308, headers={"Range": f"bytes=0-{len(data) - 1}"} if data else {})
        del self._uploads[number]
        return self._store(bucket, details, bytes(data))

    def _may_write(self, bucket, details):
        _, old = self._open(bucket, "objects.create").get(details["name"], (None, None))
        if details.get("ifGenerationMatch") not in (None, old["generation"] if old else "0"):
            raise _RefusedError(412, "At least one of the pre-conditions you specified did not hold.")
        if old:
            self._open(bucket, "objects.delete")  # Replacing an object deletes it.

    def _store(self, bucket, details, data):
        self._may_write(bucket, details)
        name, now = details["name"], datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        resource = {
            "kind": "storage#object",
            "bucket": bucket,
            "name": name,
            "size": str(len(data)),
            "generation": str(next(self._numbers)),
            "metageneration": "1",
            "md5Hash": base64.b64encode(hashlib.md5(data).digest()).decode(),
            "mediaLink": f"{self._api.url}/download/storage/v1/b/{bucket}/o/{quote(name, '')}?alt=media",
            "storageClass": "STANDARD",
            "timeCreated": now,
            "updated": now,
        }
        self._buckets[bucket][name] = data, resource
        self.log.append(("write", bucket, name))
        return Reply(resource)
