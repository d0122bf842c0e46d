"""Folders behave alike on disk and on S3, and claims on S3 keep writers apart."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from importlib import import_module

import polars as pl
import pytest

from cobnut.core.storage import Folder, claims
from cobnut.core.store.manifest import Store, grouped_commits
from cobnut.extension_points import LockedError, StoreError

BUCKETS = import_module("cobnut.core.storage.bucket")
WRITER = """
import sys
from cobnut.core.storage import Folder, claims
from cobnut.core.store.manifest import Store
claims.LAPSE_SECONDS = 3
Store.kind = "note"
with Folder(sys.argv[1]).locked():
    store = Store(sys.argv[1])
    store.commit(by="first")
    print(flush=True)
    input()
    store.commit(by="first, late")
    store.sweep()
"""


class Note(Store):
    kind = "note"

    def live_files(self):
        return self.state.get("files", ())


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return Folder(request.getfixturevalue("bucket") if request.param == "s3" else tmp_path) / "a b%20é#?"


@contextmanager
def writer(location, monkeypatch):
    """Another process that holds the folder, with a claim that lapses soon."""
    monkeypatch.setattr(BUCKETS, "LAPSE_SECONDS", 3)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", WRITER, location], text=True, **streams) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_files_and_folders(folder):
    assert (folder.files(), folder.folders()) == ([], [])
    folder.put("one", b"0123456789")
    (folder / "inner").put("two", b"")
    assert (folder.files(), folder.folders()) == (["one"], ["inner"])
    assert folder.get("one", (2, 5)) == b"234"
    with pytest.raises(FileExistsError):
        folder.put("one", b"other", if_absent=True)
    folder.delete(["one", "never there"])
    with pytest.raises(FileNotFoundError):
        folder.get("one")
    folder.delete_all()
    assert folder.parent.folders() == []


def test_tables_and_large_files(folder, tmp_path):
    names = [folder.write_table("rows", pl.DataFrame({"n": [n]})) for n in (1, 2)]
    assert folder.scan(names).collect()["n"].to_list() == [1, 2]
    (tmp_path / "large").write_bytes(data := bytes(range(256)) * 50_000)
    folder.upload("large", tmp_path / "large")
    folder.download("large", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == data


def test_a_second_writer_is_told_who_the_first_is(folder):
    with folder.locked(), pytest.raises(LockedError, match="is being written by process"), folder.locked():
        pass
    with folder.locked():
        assert folder.files() == []


def test_a_writer_that_is_far_behind_cannot_commit(folder):
    Note(folder).commit(by="first")
    behind, ahead = Note(folder), Note(folder)
    for _ in range(3):
        ahead.commit(by="ahead")
    with pytest.raises(LockedError):
        behind.commit(by="behind")
    assert Note(folder).state == {"by": "ahead"}


def test_grouped_commits_are_one(folder):
    note = Note(folder)
    with grouped_commits():
        note.commit(first=1)
        note.commit(second=note.state["first"] + 1)
        assert not Note(folder).exists
    assert (Note(folder).generation, Note(folder).state) == (1, {"first": 1, "second": 2})


def test_a_reader_keeps_its_files_from_a_sweep(folder):
    note = Note(folder)
    note.commit(files=[old := folder.write_table("rows", pl.DataFrame({"n": [1]}))])
    with folder.pinned():
        note.commit(files=[])
        note.sweep()
        assert (folder.files(), folder.folders()) == ([old], ["manifest"])
    note.sweep()
    assert folder.files() == []


def test_a_dead_writers_claim_is_waited_out(bucket, monkeypatch):
    with writer(bucket, monkeypatch) as process:
        process.kill()
        with Folder(bucket).locked():
            Note(bucket).commit(by="second")
    assert Note(bucket).state == {"by": "second"}


def test_a_writer_that_lost_its_claim_cannot_commit(bucket, monkeypatch):
    with writer(bucket, monkeypatch) as process:
        process.send_signal(signal.SIGSTOP)
        with Folder(bucket).locked():
            monkeypatch.setattr(BUCKETS, "LAPSE_SECONDS", claims.LAPSE_SECONDS)  # ours is not to lapse
            process.send_signal(signal.SIGCONT)
            assert "another writer took over" in process.communicate("\n")[1]
            assert Note(bucket).state == {"by": "first"}
            with pytest.raises(LockedError), Folder(bucket).locked():  # nor did it release ours
                pass


def test_reads_and_scans_outlast_an_outage(bucket, s3):
    name = Folder(bucket).write_table("rows", pl.DataFrame({"n": [1]}))
    for read in (lambda: Folder(bucket).get(name), lambda: Folder(bucket).scan(name).collect().height):
        s3.stop()
        restart = threading.Thread(target=lambda: time.sleep(2) or s3.start())
        restart.start()
        try:
            assert read()
        finally:
            restart.join()


def test_a_missing_bucket_and_a_wrong_key_are_named(bucket, monkeypatch):
    with pytest.raises(StoreError, match="bucket does not exist"), Folder("s3://absent/crawl").locked():
        pass
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(StoreError, match="SignatureDoesNotMatch"):
        Folder(bucket).files()


@pytest.mark.parametrize("typed", ["s3://b/c/", "S3://b//c", "s3a://b/c", "s3:/b/c", "s3://b/d/../c"])
def test_spellings_of_a_location(typed):
    assert str(Folder(typed)) == "s3://b/c"


@pytest.mark.parametrize("typed", ["s3://", "s3://key:secret@b/c", "https://example.org/", "hdfs://name/c"])
def test_other_urls_are_refused(typed):
    with pytest.raises(StoreError, match="s3://BUCKET/FOLDER"):
        Folder(typed)
