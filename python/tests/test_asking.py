"""Questions and their results, at one site."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from world import World

import liop

COUNT = "return table.aggregate({ n: count(r => r.age) })"
OUTPUT = "output = { type = 'object', properties = { n = { type = 'number' } } }"


def test_the_package_and_the_command_line_share_a_home(
    world: World, monkeypatch: pytest.MonkeyPatch
) -> None:
    address = world.serve("one")
    monkeypatch.setenv("LIOP_HOME", str(world.folder / "agent"))
    assert liop.connect().peer_id == world.run("agent", "id")["peer_id"]
    liop.connect(peer=address, remember=True)
    assert world.run("agent", "run", "d", "-e", COUNT)["result"] == {"n": 300}
    assert liop.connect().discover()[["name", "site"]].values.tolist() == [["d", "one"]]


def test_a_description_has_the_columns_and_what_is_left_of_the_budget(world: World) -> None:
    dataset = world.dataset()
    assert dataset.run(COUNT).budget["one"]["columns"]["age"] == 24
    described = dataset.describe()
    columns = described.columns.set_index("column")
    assert columns["type"].to_dict() == {"age": "number", "chol": "number", "ward": "text"}
    assert columns["queries_left"].to_dict() == {"age": 24, "chol": 25, "ward": 25}
    assert "tiny" not in repr(described)
    assert described.rules
    assert described.sites["approximate_rows"].tolist() == [300]


def test_sql_gives_what_pandas_does_on_the_rows(world: World) -> None:
    ours = world.dataset().sql(
        "select age >= 50 as old, count(*) as n, avg(chol) as chol from d group by 1 order by 1"
    )
    rows = pd.read_csv(world.folder / "d.csv")
    groups = rows.groupby((rows["age"] >= 50).rename("old"))
    theirs = groups.agg(n=("chol", "size"), chol=("chol", "mean")).reset_index()
    pd.testing.assert_frame_equal(pd.DataFrame(ours), theirs)
    assert ours.withheld.empty


def test_javascript_takes_inputs_from_numpy_and_logic_from_a_file(world: World) -> None:
    file = world.folder / "older.js"
    file.write_text("return { n: records.filter(r => r.age >= cutoff).length }")
    inputs = {"cutoff": np.int64(50), "unused": datetime.date(2024, 3, 1)}
    answer = world.dataset().run(file, inputs)
    assert answer.result == {"n": 150}
    assert answer["n"].tolist() == [150]


def test_a_withheld_cell_warns_at_the_callers_line_and_is_listed(world: World) -> None:
    dataset = world.dataset()
    with pytest.warns(liop.WithheldWarning) as caught:
        table = dataset.sql("select avg(chol) as mean, max(chol) as top from d")
    assert [it.filename for it in caught] == [__file__]
    assert table.withheld[["row", "column"]].values.tolist() == [[0, "top"]]
    assert table["top"].isna().all()
    assert "withheld" in repr(table)
    assert "withheld" in table._repr_html_()


def test_a_group_that_is_left_out_warns(world: World) -> None:
    dataset = world.dataset()
    with pytest.warns(liop.WithheldWarning, match="left out"):
        table = dataset.run("return table.groupBy({ ward: r => r.ward }).aggregate({ n: count() })")
    assert "tiny" not in table["ward"].tolist()


def test_a_null_that_is_not_withheld_does_not_warn(world: World) -> None:
    table = world.dataset().sql("select count(*) as n, nullif(count(*), 300) as none from d")
    assert table["none"].isna().all()
    assert table.withheld.empty


def test_a_tables_text_stays_text(world: World) -> None:
    dataset = world.dataset('description = "<script>\\u001b[2J"')
    described = dataset.describe()
    assert "\x1b" not in repr(described)
    assert "<script>" not in described._repr_html_()
    assert "&lt;b&gt;$x$" in described._repr_html_()


def test_only_the_table_itself_has_the_receipt_and_it_survives_a_pickle(world: World) -> None:
    table = world.dataset().run(COUNT)
    assert type(table * 2) is pd.DataFrame
    assert not hasattr(table.head(), "receipt")
    assert pickle.loads(pickle.dumps(table)).receipt == table.receipt


def test_a_receipt_verifies_here_and_on_the_command_line_until_it_is_changed(world: World) -> None:
    table = world.dataset().run(COUNT)
    file = world.folder / "r.json"
    table.receipt.save(file)
    assert world.run("other", "verify", "r.json")["result"] == {"n": 300}
    signers = table.receipt.signers.values()
    assert liop.verify(file, logic=COUNT, signers=signers).result == {"n": 300}
    with pytest.raises(liop.BadReceipt, match="other logic"):
        liop.verify(table.receipt, logic="return 1")
    with pytest.raises(liop.BadReceipt, match="signed by"):
        liop.verify(file, signers=world.run("other", "id")["peer_id"])
    file.write_text(json.dumps({**table.receipt.to_dict(), "output": '{"n":301}'}))
    with pytest.raises(liop.BadReceipt):
        liop.verify(file)


def test_a_receipt_that_cannot_be_saved_is_kept_in_the_home(world: World) -> None:
    table = world.dataset().run(COUNT)
    with pytest.raises(liop.LocalError, match="The answer stands"):
        table.receipt.save(world.folder / "no" / "r.json")
    (kept,) = (world.folder / "agent" / "receipts").iterdir()
    assert liop.verify(kept).result == {"n": 300}


def test_a_private_answer_has_its_intervals(world: World) -> None:
    dataset = world.dataset("mode = 'private'\ncolumns = { age = { bounds = [0, 100] } }")
    table = dataset.run(COUNT, epsilon=0.75)
    assert list(table.columns) == ["n", "n.low", "n.high"]
    assert table.intervals == {"n": [table["n.low"][0], table["n.high"][0]]}
    assert dataset.describe().sites["epsilon_left"][0] == table.budget["one"]["epsilon"]


def test_a_tool_is_listed_and_called(world: World) -> None:
    dataset = world.dataset(f"[[dataset.tool]]\nname = 'all'\nlogic = '{COUNT}'\n{OUTPUT}")
    assert dataset.describe().tools["name"].tolist() == ["all"]
    assert dataset.call("all").result == {"n": 300}


def test_a_histogram_draws_its_counts_and_marks_what_is_withheld(world: World) -> None:
    dataset = world.dataset()
    bins = dataset.histogram("age", np.arange(20, 81, 20))
    assert bins["count"].tolist() == [0, 100, 100, 100, 0]
    (steps,) = bins.plot().patches
    assert steps.get_data().values.tolist() == [100, 100, 100]  # type: ignore[attr-defined]
    with pytest.warns(liop.WithheldWarning):
        fine = dataset.histogram("chol", [100, 101, 150, 200, 300])
    assert " withheld" in [text.get_text() for text in fine.plot().texts]
    assert set(fine.withheld["column"]) == {"count"}


def test_errors_have_their_classes_and_speak_of_python(world: World) -> None:
    address = world.serve("one", "budget = { public = 1 }")
    client = liop.connect(peer=address, home=world.folder / "agent")
    dataset = client.dataset("d")
    with pytest.raises(liop.InvalidLogic, match="did you mean `age`"):
        dataset.sql("select avg(agee) from d")
    with pytest.raises(liop.NotFound, match=r"discover\(\)"):
        client.dataset("nothing").describe()
    with pytest.raises(liop.NotAllowed):
        liop.connect(peer=address, home=world.folder / "stranger").dataset("d").run(COUNT)
    with pytest.raises(liop.Error, match=r"connect\(bootstrap=\.\.\.\)"):
        liop.connect(home=world.folder / "agent").discover()
    dataset.run(COUNT)
    with pytest.raises(liop.BudgetExhausted):
        dataset.sql("select avg(age) from d")
