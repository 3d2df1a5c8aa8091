"""Reading and indexing one graph from every file form."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.orc

import graphs
from bench import Bench

WRITERS = {
    "parquet": lambda table, file: table.to_parquet(file, row_group_size=1 << 20),
    "orc": lambda table, file: pyarrow.orc.write_table(pa.table(table), file),
    "csv": lambda table, file: table.to_csv(file, index=False),
    "csv.gz": lambda table, file: table.to_csv(
        file, index=False, compression={"method": "gzip", "compresslevel": 1}
    ),
    "txt": lambda table, file: table.to_csv(file, index=False, sep=" "),
    "json": lambda lists, file: file.write_text(json.dumps(lists)),
    "jsonl": lambda table, file: table.to_json(file, orient="records", lines=True),
}
# Everything after the index is cut to the least.
LEAST = "--walks=1", "--scales=1", "--dimensions=2", "--svd-passes=1"


def forms(bench: Bench) -> None:
    numbered = graphs.frames(graphs.generated(bench.scratch, "ER", 20))
    names = pd.Series(range(1 << 20)).map("user-{:x}".format).to_numpy()
    edges, pairs = numbered[0].apply(names.take), numbered[1].assign(node=names[numbered[1].node])
    lists = pairs.feature.to_numpy().reshape(-1, 8)
    people = pd.DataFrame({"id": names, "country": lists[:, 0], "age": lists[:, 1] / 20})
    people["country"] = people.country.map("c{}".format)
    people["tags"] = ["|".join(map(str, own)) for own in lists[:, 2:].tolist()]
    by_node = dict(zip(pairs.node[::8], lists.tolist(), strict=True))
    cases = {
        "parquet, integer ids": [("parquet", own) for own in numbered],
        **{
            f"{form}, text ids": [(form, edges), (form, pairs)]
            for form in WRITERS
            if form != "json"
        },
        "MUSAE's JSON": [("parquet", edges), ("json", by_node)],
        "node table as CSV": [("parquet", edges), ("csv", people)],
    }
    for label, inputs in cases.items():
        if bench.only in label:
            flags = []
            for name, (form, table) in zip(("edges", "features"), inputs, strict=True):
                WRITERS[form](table, file := bench.fresh(f"{name}.{form}"))
                flags.append(f"--{name}={file}")
            bench.timed(label, "embed", *flags, *LEAST)


SUITES = (forms,)
