import numpy as np
import pandas as pd
import pytest

from hopscale import AttributedEmbedding, HopscaleError
from hopscale.store import export
from reference import planted_example, vectors

ODD = ["=1+1", "@ann", "-5", 'a,"b"', "new york", "007", "Zoë"]


@pytest.fixture(scope="module")
def model(spark):
    names = np.array(ODD + [f"n{node}" for node in range(len(ODD), 240)])
    return AttributedEmbedding(dimensions=4, svd_passes=1).fit(
        planted_example().edges.apply(names.take)
    )


def test_csv_is_exact_sorted_and_has_no_formulas(model, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_VALUES_PER_PART", 300)
    model.export(file := tmp_path / "new/vectors.csv", raw_ids=True)
    found = pd.read_csv(file, index_col="id", dtype={"id": str}).astype("f4")
    pd.testing.assert_frame_equal(found, model.to_pandas(), check_exact=True)
    with pytest.raises(HopscaleError, match="exists"):
        model.export(file)
    model.export(file, overwrite=True)
    assert {"'=1+1", "'@ann", "-5"} < set(pd.read_csv(file).id)


def test_gensim_and_numpy_load_their_formats(model, tmp_path):
    gensim, expected = pytest.importorskip("gensim"), model.to_pandas()
    model.export(tmp_path / "vectors.txt")
    loaded = gensim.models.KeyedVectors.load_word2vec_format(tmp_path / "vectors.txt")
    np.testing.assert_array_equal(
        loaded[[own.replace(" ", "%20") for own in expected.index]], expected
    )
    model.export(tmp_path / "vectors.npy", raw_ids=True)
    np.testing.assert_array_equal(np.load(tmp_path / "vectors.npy"), expected)
    assert pd.read_csv(tmp_path / "vectors.ids.csv").id.tolist() == expected.index.tolist()


def test_spark_ml_vectors(model):
    rows = sorted(model.to_ml().collect())
    np.testing.assert_array_equal([row.features.toArray() for row in rows], vectors(model.nodes))
