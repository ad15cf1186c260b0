"""Labelled columns, of every kind of table, are matched by name."""

import collections

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dagmill

pandas = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error")


def weighing(*names, weights=(100, 1)):
    """The weighted sum of named inputs."""
    builder = dagmill.Builder()
    inputs = [builder.add_input(name) for name in names]
    builder.add_output(builder.add_node(list(zip(inputs, weights, strict=True))))
    return dagmill.Model(builder.build())


def with_tensors(inputs=("age", "income"), outputs=("score", "risk")):
    """As ONNX has them: score = 100 * age + income, and risk = age."""
    net = dagmill.TensorBuilder()
    given = {name: net.add_input(name, [1]) for name in inputs}
    both = net.concatenate([given["age"], given["income"]])
    results = {name: net.dense(name, both, 1) for name in sorted(outputs)}
    for name in outputs:
        net.add_output(name, results[name])
    weights = {
        "score.weight": [[100, 1]],
        "score.bias": [0],
        "risk.weight": [[1, 0]],
        "risk.bias": [0],
    }
    return dagmill.Model(net.build(), weights)


TABLES = {
    "frame": lambda frame: frame,
    "series": lambda frame: frame.iloc[0],
    "list of series": lambda frame: [row for _, row in frame.iterrows()],
    "named tuple": lambda frame: next(frame.itertuples()),
    "named tuples": lambda frame: list(frame.itertuples()),
    "records": lambda frame: frame.to_records(),
    "record": lambda frame: frame.to_records()[0],
    "arrow table": lambda frame: pytest.importorskip("pyarrow").table(frame),
    "arrow batch": lambda frame: pytest.importorskip("pyarrow").record_batch(frame),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("make", [lambda: weighing("age", "income"), with_tensors])
def test_any_table_of_inputs(make, table):
    model = make()
    for columns in [{"income": [1], "age": [2]}, {"Income": [1], "note": ["a"], "age": [2]}]:
        assert model(TABLES[table](pandas.DataFrame(columns))).ravel()[0] == 201
    with pytest.raises(dagmill.InputError, match='but not "income"'):
        model(TABLES[table](pandas.DataFrame({"wage": [1], "age": [2]})))


@pytest.mark.parametrize(
    "label", [" net pay", "net pay\u00a0", "\ufeffnet pay", "NET_PAY", "NetPay"]
)
def test_labels_as_other_programs_leave_them(label):
    assert weighing("age", "net pay")(pandas.DataFrame({label: [1], "age ": [2]})) == 201
    assert weighing("age", "net pay")({label: 1, "age ": 2})["y"] == 201


def test_names_that_differ_only_in_case():
    model = weighing("a", "A")
    assert model(pandas.DataFrame({"A ": [1], " a": [2]})) == 201
    with pytest.raises(dagmill.InputError, match='but not "A"'):
        model(pandas.DataFrame({"a": [1], "b": [2]}))
    assert weighing("a", "b")(pandas.DataFrame({"A": [9], "b": [1], "a": [2]})) == 201
    with pytest.raises(dagmill.InputError, match='columns 1 and 3 are both named "a"'):
        weighing("a", "b")(pandas.DataFrame([[1, 2, 3]], columns=["a", "b", "a"]))


def test_labels_that_name_nothing_go_in_order():
    assert weighing("a", "b")(pandas.DataFrame([[2, 1]])) == 201
    assert weighing("1", "2")(pandas.DataFrame([[2, 1]])) == 201
    assert weighing("1", "0")(pandas.DataFrame([[1, 2]])) == 201
    with pytest.warns(UserWarning, match="no label names one of the inputs"):
        assert weighing("a", "b")(pandas.DataFrame({"c": [2], "d": [1]})) == 201
    unnamed = dagmill.from_edges([0, 1], [2, 2], [100, 1], inputs=2, outputs=[2])
    assert unnamed(pandas.DataFrame({"c": [2], "d": [1]})) == 201
    assert unnamed(pandas.DataFrame({"x[1]": [1], "x[0]": [2]})) == 201


@pytest.mark.parametrize("table", ["frame", "arrow table", "records", "named tuples"])
def test_targets(table):
    x, wanted = np.array([[2, 1], [3, 5]]), np.array([[200, 1], [300, 4]])
    targets = TABLES[table](pandas.DataFrame(wanted[:, ::-1], columns=["risk", "score"]))
    model, twin = with_tensors(), with_tensors()
    assert model.loss(x, targets) == model.loss(x, wanted) == 7
    assert dagmill.Population([model]).loss(x, targets) == [7]
    assert_array_equal(model.gradient(x, targets), model.gradient(x, wanted))
    assert model.fit(x, targets) == twin.fit(x, wanted)


def test_the_targets_of_one_row_and_a_column_of_classes():
    model, Targets = with_tensors(), collections.namedtuple("Targets", "risk score")
    for targets in [
        pandas.Series({"risk": 2, "score": 201}),
        Targets(2, 201),
        Targets(2, 201)._asdict(),
    ]:
        assert model.loss([2, 1], targets) == 0
    x = [[2, 1], [-3, 5]]
    for classes in [pandas.Series([0, 1], ["risk", "score"]), pandas.DataFrame({"risk": [0, 1]})]:
        assert model.loss(x, classes, "accuracy") == 1


def test_members_take_their_columns_by_name():
    members = [
        with_tensors(),
        with_tensors(inputs=("income", "age")),
        with_tensors(outputs=("risk", "score")),
    ]
    population = dagmill.Population(members)
    assert population([2, 1]).tolist() == [[201, 2]] * 3
    assert [member([2, 1]).tolist() for member in population] == [[201, 2]] * 3
    assert population({"income": [1], "age": [2]})["risk"].tolist() == [[2]] * 3


def test_members_whose_names_disagree():
    unnamed = dagmill.from_edges([0, 1], [2, 2], [100, 1], inputs=2, outputs=[2])
    mixed = dagmill.Population([unnamed, weighing("a", "b"), weighing("B", "A", weights=(1, 100))])
    assert mixed(pandas.Series({"b": 1, "a": 2})).tolist() == [[201]] * 3
    with pytest.raises(dagmill.InputError, match=r'inputs of member 1 .* but not "a"'):
        dagmill.Population([weighing("a", "b"), weighing("b", "c")])
    with pytest.warns(UserWarning, match="member 1 shares no input's name with member 0"):
        dagmill.Population([weighing("a", "b"), weighing("c", "d")])
