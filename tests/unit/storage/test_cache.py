import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from vqa_cl.storage import cache as cache_module
from vqa_cl.storage.cache import StageCache, is_whole


def test_a_failed_build_leaves_no_entry(tmp_path):
    def fail(folder):
        (folder / "half").write_text("")
        raise KeyboardInterrupt

    cache = StageCache(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        cache.entry("stage", {}, fail)
    entry = cache.entry("stage", {}, lambda folder: None)
    assert not entry.cached
    assert not (entry.path / "half").exists()


def test_an_entry_that_two_want_at_once_is_built_once(tmp_path):
    both_asking, builds = threading.Barrier(2), []

    def ask(_):
        both_asking.wait()
        return StageCache(tmp_path).entry(
            "stage", {}, lambda f: builds.append(threading.Event().wait(0.2))
        )

    with ThreadPoolExecutor(2) as threads:
        assert sorted(entry.cached for entry in threads.map(ask, range(2))) == [False, True]
    assert len(builds) == 1


def test_a_fingerprint_follows_the_contents_not_the_name_or_date(tmp_path):
    cache, first, copy = StageCache(tmp_path / "cache"), tmp_path / "a", tmp_path / "b"
    for path in (first, copy):
        path.write_text("yes")
    before, stat = cache.fingerprint([first]), first.stat()
    assert cache.fingerprint([copy]) == before
    copy.write_text("no!")
    os.utime(copy, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    copy.replace(first)
    assert cache.fingerprint([first]) != before


def test_a_large_file_is_checked_when_its_date_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module, "ALWAYS_CHECKED_BYTES", 0)
    entry = StageCache(tmp_path).entry("stage", {}, lambda to: (to / "big").write_text("1234"))
    os.utime(entry.path / "big", (1, 1))
    assert is_whole(entry.path)
    (entry.path / "big").write_text("4321")
    assert not is_whole(entry.path)
