"""Caveats, from rows and evidence in memory. `test_caveats.py` checks that real attempts leave that evidence."""

from dataclasses import replace

import pytest
from memory import ended

from sweep_tool.status.caveats import Evidence, Examiner, fingerprint
from sweep_tool.status.rows import Label, Row
from sweep_tool.store.receipts import Receipt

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
    accepted = {fingerprint(one, caveat)}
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
    child, receipt = row(params={"parent.run_id": "p"}), {"parents": {"p": {"ended": 5.0}}}
    assert clauses(child, receipt=receipt, parents_ended={"p": 5.0}) == []
    assert clauses(child, receipt=receipt, parents_ended={"p": 9.0}) == ["its parent has been trained again since"]
