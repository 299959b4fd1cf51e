"""Folders as plain data, and the head's file handlers with no scheduler around them."""

import asyncio
import inspect
import os
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgpack

from daskup.backends.file_store import DiskStore
from daskup.client import scripts
from daskup.client.code_folder import read_folder
from daskup.client.fetch import fetch_files
from daskup.client.fetch_sources import HeadSource
from daskup.client.job_index import Listed
from daskup.client.transfer import send_folder
from daskup.node.agent.results import ResultCopier
from daskup.node.files.handlers import JobFiles
from daskup.node.files.job_folder import SCRIPT, JobFolder, JobRecord


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def sparse(path, size):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        file.truncate(size)


def texts(folder):
    """Without what was set aside."""
    files = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if ".daskup-set-aside" not in name}


def snapshot(folder):
    """All that a faithful copy keeps."""

    def facts(path):
        if path.is_symlink():
            return path.readlink()
        return "folder" if path.is_dir() else (path.read_bytes(), bool(path.stat().st_mode & 0o100))

    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return {str(path.relative_to(folder)): facts(path) for path in paths}


class Head:
    """The real handlers, behind msgpack as on the wire. A test writes the files that a script would."""

    def __init__(self, spool, is_stopped=False):
        """If it is stopped, a fetch reads the spool as a store."""
        self.spool, self.is_stopped = spool, is_stopped
        self.files = JobFiles(spool, lambda job: JobFolder(spool, job).read_record(), lambda: None)
        self.jobs = []

    def copier(self, destination=None):
        return ResultCopier(SimpleNamespace(jobs=self.spool), destination and str(destination))

    def job(self):
        self.jobs.append(Job(self, f"job-{len(self.jobs)}"))
        return self.jobs[-1]

    def start(self, folder=None, fetch=(), cwd=None, source=""):
        job = self.job()
        if folder:
            job.sent = read_folder(Path(folder).resolve(), "job.py", fetch)
            send_folder(job, job.sent)
        else:
            job.call("upload", name="job.py", offset=0, data=source.encode())
            job.folder.note_fetch_paths(fetch)
        job.folder.unpack()
        job.cwd = cwd and str(cwd)
        job.tick()
        job.folder.write_record(JobRecord(job.id, SCRIPT, "job.py", [], job.cwd, time.time()))
        job.tick()
        return job

    def run(self, writes, folder=None, fetch=(), cwd=None, source=""):
        return self.start(folder, fetch, cwd, source).write(writes).end()


class Job:
    def __init__(self, head, name):
        self.id, self._head = name, head
        self.folder = JobFolder(head.spool, name)
        self.cwd = None
        self.calls = []
        self.before_call = lambda handler: None
        self._handlers = {each.__name__: each for each in head.files.handlers}

    def call(self, handler, **arguments):
        self.before_call(handler)
        request = msgpack.packb(arguments)
        self.calls.append((handler, len(request)))
        reply = self._handlers[handler](job=self.id, **msgpack.unpackb(request, use_list=False))
        return msgpack.unpackb(msgpack.packb(asyncio.run(reply) if inspect.isawaitable(reply) else reply))

    def write(self, files):
        write(self.cwd or self.folder.files, files)
        self.tick()
        return self

    def end(self):
        self.folder.write_record(replace(self.folder.read_record(), ended_at=time.time(), returncode=0))
        self.tick()
        return self

    def fetch(self, *paths, into="."):
        if self._head.is_stopped:
            assert self._head.copier().finish(30) is None
            return self.fetch_from(DiskStore(self._head.spool), *paths, into=into)
        return fetch_files(HeadSource(self, self.cwd), paths, Path(into), self.cwd)

    def fetch_from(self, store, *paths, into=".", head_state=None):
        session = SimpleNamespace(backend=SimpleNamespace(files=lambda: store, head_state=lambda: head_state))
        return scripts.fetch(session, Listed(self.folder.read_record(), "done", False), paths, into)

    def tick(self):
        """In a shared folder times tell jobs apart, and real steps are never within one tick of the clock."""
        time.sleep(0.03 if self.cwd else 0)
