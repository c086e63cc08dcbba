"""Caveats, from rows and evidence in memory. `test_caveats.py` checks that real attempts leave that evidence."""

from dataclasses import replace

import pytest
from memory import ended

from sweep_tool.choose.caveats import Examiner, fingerprint
from sweep_tool.choose.rows import Label, Row
from sweep_tool.planning.run import Unpassed
from sweep_tool.store.ledger import Evidence
from sweep_tool.store.receipts import Acceptance, Receipt

LABEL = Label(values={}, steps=1000, sources="ours", may_count_calls=False, last_steps={})


def row(id="a", label=LABEL, params=(), **ending):
    status = ended(**{"steps": 1000, "loss": 2.0, "receipts": ["r"]} | ending)
    return Row(id=id, params=dict(params), status=status, known_label=label)


def clauses(one, others=(), receipt=(), **evidence):
    found = Evidence(receipts={"r": Receipt(root="/p", **dict(receipt))}, **evidence)
    return [caveat.clause for caveat in Examiner(found, "loss", [one, *others]).caveats(one)]


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (row(), None),
        (row(steps=990), None),
        (row(steps=30), "loss is from step 30 of 1,000"),
        (row(steps=700, label=replace(LABEL, last_steps={"loss": 700})), "its last report is from step 700 of 1,000"),
        (row(steps=None, inherited=["loss"]), "loss is from an earlier attempt, which did not finish"),
        (row(sources="theirs"), "its metrics were read with other patterns"),
        (row(receipts=["lost"]), "the record of what it received is damaged"),
    ],
)
def test_what_a_runs_own_record_shows(one, expected):
    assert clauses(one) == ([expected] if expected else [])


def test_an_edited_settings_file_until_that_edit_is_accepted():
    one, receipt = row(), {"settings": {"base.json": "then"}}
    for now in ("then", None):  # as it was, or not ours to read
        assert clauses(one, receipt=receipt, settings={("base.json", "then"): now}) == []
    edited = Evidence(receipts={"r": Receipt(root="/p", **receipt)}, settings={("base.json", "then"): "now"})
    (caveat,) = Examiner(edited, "loss", [one]).caveats(one)
    assert caveat.clause == "base.json has changed since it trained"
    accepted = [Acceptance([], {"base.json": ["then", "now"]})]
    assert clauses(one, receipt=receipt, settings=edited.settings, accepted=accepted) == []
    assert clauses(one, receipt=receipt, settings={("base.json", "then"): "later"}, accepted=accepted)


def test_a_default_that_was_edited_and_one_that_is_new():
    one = row(label=replace(LABEL, values={"lr": 0.2, "decay": 0}))
    assert clauses(one, receipt={"values": {"lr": 0.1}}) == ["it was trained with lr=0.1, not 0.2"]


def test_an_output_is_shared_only_if_several_runs_name_it_and_one_saves_there():
    named = {"outputs": ["out"]}
    assert clauses(row(), [row("b")], named) == clauses(row(), [], named | {"written": ["out"]}) == []
    assert clauses(row(), [row("b")], named | {"written": ["out"]}) == ["other runs saved to out too"]


def test_another_projects_run_and_a_changed_image():
    assert clauses(row(), foreign={"r"}) == ["it was trained by other code, in the project /p"]
    receipt = {"images": {"a.sif": "then"}}
    assert clauses(row(), receipt=receipt, images={"a.sif": "then"}) == []
    assert clauses(row(), receipt=receipt, images={"a.sif": "now"}) == ["the image a.sif has changed since it trained"]


def test_a_parent_that_has_been_trained_again():
    child, receipt = row(params={"parent.run_id": "p"}), {"parents": {"p": {"ended": 5.0}}, "programs": {"a.py": "1"}}
    assert clauses(child, receipt=receipt, parents_ended={"p": 5.0}) == []
    assert clauses(child, receipt=receipt, parents_ended={"p": 9.0}) == ["its parent has been trained again since"]


def test_a_flawed_row_is_held_until_it_is_accepted():
    one, evidence = row(steps=300), Evidence(receipts={"r": Receipt(root="/p")})
    (caveat,) = Examiner(evidence, "loss", [one]).caveats(one)
    assert not Examiner(evidence, "loss", [one]).counts(one)
    assert Examiner(replace(evidence, accepted=[Acceptance([fingerprint(one, caveat)])]), "loss", [one]).counts(one)


def test_a_row_does_not_count_for_a_value_that_was_not_passed():
    rows, evidence = [row(), row("b", params={"clip": 1})], Evidence(receipts={"r": Receipt(root="/p")})
    for is_null, expected in ((True, [False, True]), (False, [True, False])):
        examiner = Examiner(evidence, "loss", rows, unpassed=[Unpassed("clip", "", is_null)])
        assert list(map(examiner.counts, rows)) == expected


@pytest.mark.parametrize(
    ("older", "newer", "differs"),
    [
        ({"programs": {"a.py": "1"}}, {"programs": {"a.py": "2"}}, True),
        ({"programs": {"a.py": "1"}}, {"programs": {"a.py": "1", "b.py": "2"}}, False),
        (*({"programs": {"a.py": text}, "meanings": {"a.py": "same"}} for text in "12"), False),
        ({"data": {"x": "1"}}, {"data": {"x": "2"}}, True),
        ({"data": {"x": "1"}}, {"data": {"y": "2"}}, False),
        ({"data": {"x": "1"}, "touched": ["x"]}, {"data": {"x": "2"}}, False),
        ({"images": {"a.sif": "1"}}, {"images": {"b.sif": "2"}}, True),
        ({"images": {"a.sif": "1"}}, {"images": {"moved.sif": "1"}}, False),
    ],
)
def test_only_the_newest_version_counts_even_if_an_older_run_ends_last(older, newer, differs):
    receipts = {"old": Receipt(root="/p", launch="1", **older), "new": Receipt(root="/p", launch="2", **newer)}
    rows = [row("a", receipts=["old"], ended=9.0), row("b", receipts=["new"], ended=5.0)]
    examiner = Examiner(Evidence(receipts=receipts), "loss", rows, answered_from=rows)
    assert list(map(examiner.counts, rows)) == [not differs, True]
