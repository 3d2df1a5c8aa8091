import os
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays
from pyspark import TaskContext

from hopscale import HopscaleError
from hopscale.engine import bags
from hopscale.engine.bags import Bag
from hopscale.engine.channels import EVERYONE, Channel
from hopscale.engine.packing import pack, unpack
from hopscale.engine.stages import Stage
from hopscale.engine.wire import PART_BYTES, read_blocks

A, B, UNREAD = map(Channel, ("a", "b", "unread"))


def sending(spark, blocks):
    return Stage(spark, 1, lambda _: blocks)


def received(blocks, tasks, reads=(A,)):
    def work(inbox):
        yield [value for channel in reads for value in inbox.values(channel)]

    return Stage(blocks.frame.sparkSession, tasks, work, blocks, reads).collect()


@pytest.mark.parametrize("tasks", [2, 37])
def test_each_task_gets_a_partition_of_its_own_even_without_blocks(spark, tasks):
    def work(inbox):
        yield inbox.task, TaskContext.get().partitionId()

    found = Stage(spark, tasks, work, sending(spark, []).to_blocks(None), [A]).collect()
    assert found == [(task, task) for task in range(tasks)]


def test_blocks_arrive_by_channel_and_then_by_rank(spark):
    order = [(A, 5), (UNREAD, 0), (B, 9), (A, -1), (B, 2)]
    sent = sending(spark, [own.block(1, f"{own.name}{rank}", rank) for own, rank in order])
    assert received(sent.to_blocks(None), 2, [B, A]) == [[], ["b2", "b9", "a-1", "a5"]]


def test_routing(spark):
    sent = sending(spark, [A.block(to, to, to) for to in (EVERYONE, 0, 1, 2)]).to_blocks(None)
    assert received(sent.copied([[0, 2], [], [2]]), 3) == [[-1, 0], [-1], [-1, 0, 2]]
    assert received(sent.folded(2), 2) == [[-1, 0, 2], [-1, 1]]


@pytest.mark.parametrize("in_files", [False, True])
def test_large_blocks_with_one_address_survive_storage_and_a_shuffle(workspace, in_files):
    workspace.machines = replace(workspace.machines, open_work_folder=in_files)
    large = [np.random.default_rng(seed).random(PART_BYTES // 3) for seed in range(3)]
    stage = sending(workspace.spark, [A.block(0, own) for own in large])
    stored = workspace.store("large", stage, stage)
    assert (sum(file.status().size for file in stored.files()) < PART_BYTES) == in_files
    np.testing.assert_array_equal(received(stored.blocks, 1)[0], np.repeat(large, 2, axis=0))


def test_a_task_that_runs_twice_stores_its_blocks_once(spark, tmp_path):
    writing = sending(spark, [A.block(0, "once")]).to_blocks(None, into=str(tmp_path)).frame
    assert writing.collect() == writing.limit(9).collect() == []
    files = list(map(str, tmp_path.iterdir()))
    assert [block.value for block in read_blocks(files, A.name)] == ["once"]


def test_tables_that_spark_reads_in_one_task_both_keep_their_blocks(workspace):
    table = workspace.spark.range(3).coalesce(1)
    stages = (Stage.of_table(table, lambda _, n=n: [A.block(0, n, n)]) for n in (1, 2))
    assert received(workspace.store("both", *stages).blocks, 1) == [[1, 2]]


def test_a_tasks_refusal_reaches_the_user_as_it_is(workspace):
    def refuse(_):
        raise HopscaleError("not so")

    with pytest.raises(HopscaleError, match=r"^not so$"):
        workspace.store("refused", Stage(workspace.spark, 2, refuse))


def test_sums_too_large_for_the_driver_are_added_in_a_tree(workspace, monkeypatch):
    def collect_few(stage, collect=workspace.collect):
        assert stage.tasks == 1
        return collect(stage)

    monkeypatch.setattr(bags, "_FAN_IN", 3)
    monkeypatch.setattr(workspace, "collect", collect_few)
    terms = Bag(workspace, [Stage(workspace.spark, 7, lambda inbox: [[inbox.task]] * 2)])
    assert terms.total(size=1 << 30) == np.repeat(range(7), 2).tolist()


@given(arrays.arrays(arrays.integer_dtypes(endianness="="), (1500,)) | arrays.arrays("f4", (3, 0)))
def test_arrays_come_back_equal_and_writable(array):
    found, texts, number = unpack(
        bytearray().join(pack((array[::-1], pa.array(["a", "b"])[1:], np.int8(3))))
    )
    np.testing.assert_array_equal(found, array[::-1])
    assert (found.dtype, found.flags.writeable) == (array.dtype, True)
    assert (texts.to_pylist(), number) == (["b"], 3)


def test_small_integers_travel_narrow():
    assert sum(map(len, pack(np.arange(10_000, dtype=np.int64)))) < 21_000


def test_unpacking_builds_nothing_but_data():
    with pytest.raises(pickle.UnpicklingError, match="getcwd"):
        unpack(bytearray().join(pack(os.getcwd)))
