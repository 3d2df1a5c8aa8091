"""What commits add up to, when writers race."""

from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from hopscale import HopscaleError
from hopscale.store.history import History, Version


def add(name, folder=None, published=True, day=1):
    version = Version(name, folder or name, "", "s", None, published, {}, {}, [])
    return {"action": "add", "time": f"2027-01-{day:02}T12:00+00:00", "version": asdict(version)}


def restore(name, day=1):
    return {"action": "restore", "name": name, "time": f"2027-01-{day:02}T12:00+00:00"}


def remove(*folders, pruned=()):
    return {"action": "remove", "claim": "c", "folders": folders, "pruned": pruned}


def rewrite(old, new):
    return {"action": "rewrite", "replaces": old, "folder": new, "forgotten": ["list"]}


def test_a_run_id_is_published_once():
    history = History.of([add("a", "1"), add("b"), add("a", "2")])
    assert [(v.name, v.folder) for v in history.versions.values()] == [("a", "1"), ("b", "b")]
    assert history.current.name == "b"


def test_a_retry_replaces_a_rejected_attempt():
    history = History.of([add("a"), add("b", "1", published=False)])
    assert history.current.name == "a"
    assert (
        History.of([add("a"), add("b", "1", published=False), add("b", "2")]).current.folder == "2"
    )


def test_a_removal_voids_a_commit_that_raced_past_it():
    history = History.of([add("a"), add("b"), remove("b")])
    assert history.current.name == "a"
    assert not history.was_published("b")
    raced = [add("a"), add("b"), remove("a", pruned=["a"]), restore("a")]
    assert History.of(raced).current.name == "b"
    assert History.of([add("a"), remove("2"), rewrite("a", "2")]).current.folder == "a"


def test_the_earlier_copy_is_needed_while_the_later_one_is_claimed():
    commits = [add("a"), {"action": "claim", "claim": "c", "folders": ["2"]}, rewrite("a", "2")]
    for more, needed in (([], {"a", "2"}), ([remove()], {"2"})):
        history = History.of(commits + more)
        assert history.folders_of(history.versions.values()) == needed


def test_a_date_gives_what_was_current_then():
    history = History.of([add("a", day=1), add("b", day=3), add("c", day=4), restore("a", day=6)])
    names = [history.at(datetime(2027, 1, day, 13, tzinfo=UTC), "").name for day in (2, 3, 5, 7)]
    assert names == ["a", "b", "c", "a"]
    pruned = History.of([add("a"), add("b", day=3), remove("a", pruned=["a"])])
    with pytest.raises(HopscaleError, match="was pruned"):
        pruned.at(datetime(2027, 1, 2, tzinfo=UTC), "")
