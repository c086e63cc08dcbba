"""Tables as people save them."""

import gzip
import json

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx
from synthetic import runs

from sweep_tool import SweepError, fit
from sweep_tool.laws.table.files import read_table

RUNS = runs().round({"loss": 3})
EXPECTED = fit(RUNS, draws=10).params


def text(header="N,D,loss", row="{0:.0f},{1:.0f},{2:.3f}", change=lambda line: line):
    return "\n".join([header, *(change(row.format(*values)) for values in RUNS.to_numpy())]) + "\n"


def european(line):
    return line.translate(str.maketrans(",.", ".,"))


FORMS = {
    "bom and crlf": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 tabs": text().replace(",", "\t").encode("utf-16"),
    "semicolons, decimal commas": text("N;D;loss", "{0:.0f};{1:.0f};{2:.3f}", european),
    "semicolons, grouped": "sep=;\n" + text("N;D;loss", "{0:,.0f};{1:,.0f};{2:.3f}", european),
    "grouped and quoted": text(row='"{0:,.0f}","{1:,.0f}",{2:.3f}'),
    "grouped by spaces": text("N;D;loss", "{0:,.0f};{1:,.0f};{2:.3f}", lambda line: line.replace(",", "\u202f")),
    "title and gaps": "Our runs, June,,\n\n# a comment\n" + text().replace("\n", "\n,,\n"),
    "other case and spaces": text(" Params , TOKENS , Val Loss", "{0:.0f} , {1:.0f} , {2:.3f}"),
    "suffixes": text(change=lambda line: line.replace("1300000000,", "1.3B,").replace("000000,", "M,")),
    "units in the header": text("Params (M),Tokens (M),loss", change=lambda line: line.replace("000000,", ",")),
    "powers in the header": text("N (×10^6),D [1e6 tokens],loss (nats)", change=lambda x: x.replace("000000,", ",")),
    "words in the header": text("N (non-embedding),D (millions of tokens),loss", "{0:.0f},{1:.0f}e-6,{2:.3f}"),
    "windows text": text("N,D,loss,café").encode("cp1252"),
    "index column": text(",N,D,loss", "0,{0:.0f},{1:.0f},{2:.3f}"),
    "aligned with spaces": text("N  D  loss", "{0:12.0f} {1:14.0f} {2:.3f}"),
    "markdown": text("| N | D | loss |\n|---|---|---|", "| {0:.0f} | {1:.0f} | {2:.3f} |"),
    "w&b export": text(
        '"Name","State","n_params","tokens","train/loss","eval/loss"', '"a","finished","{0}","{1}","1","{2}"'
    )
    + '"b","crashed","1e9","1e9","9","9"\n',
    "json": RUNS.to_json(orient="records"),
    "json lines": RUNS.to_json(orient="records", lines=True),
    "json in a fence": "```json\n// our runs\n" + RUNS.to_json(orient="records") + "\n```",
    "json columns": RUNS.to_json(),
    "json table": RUNS.to_json(orient="split"),
    "json nested": json.dumps(
        {"runs": [{"config": {"n_params": n, "tokens": d}, "loss": x} for n, d, x in RUNS.to_numpy()]}
    ),
    "json by recipe": json.dumps({"a": RUNS[:10].to_dict("records"), "b": RUNS[10:].to_dict("records")}),
    "json by run": RUNS.to_json(orient="index"),
    "parquet": RUNS.to_parquet(),
}


def saved(folder, content, name="runs.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_fit(form, tmp_path):
    found = fit(saved(tmp_path, FORMS[form], "runs.parquet" if form == "parquet" else "runs.csv"), draws=10)
    assert (found.n_runs, found.params) == (25, approx(EXPECTED, rel=1e-6))


WRITERS = {
    **dict.fromkeys(["csv.gz", "CSV.GZ", "csv.bz2", "csv.xz", "csv.zip", "csv.tar.gz", "zip"], RUNS.to_csv),
    "jsonl.gz": lambda path: RUNS.to_json(path, orient="records", lines=True),
    "feather": RUNS.to_feather,
    "orc": RUNS.to_orc,
    "dta": RUNS.to_stata,
    "xml": lambda path: RUNS.to_xml(path, parser="etree"),
    "xlsx": lambda path: RUNS.to_excel(path, startrow=2, startcol=1),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_what_pandas_writes_under_a_suffix_gives_the_same_fit(suffix, tmp_path):
    path = tmp_path / f"runs.{suffix}"
    WRITERS[suffix](path)
    assert fit(path, draws=10).params == approx(EXPECTED, rel=1e-6)

    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(SweepError, match=f"runs.{suffix}: cannot be read"):
        fit(path)


def test_each_sheet_of_runs_is_read_and_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        pd.DataFrame({"who": ["us"], "when": ["June"]}).to_excel(book, sheet_name="notes")
        RUNS[:10].to_excel(book, sheet_name="small", index=False)
        RUNS[10:].to_excel(book, sheet_name="large", index=False)
    assert read_table(tmp_path / "runs.xlsx").sheet.value_counts().to_dict() == {"large": 15, "small": 10}


def test_a_pickle_is_not_opened_and_a_huge_archive_is_not_unpacked(tmp_path, monkeypatch):
    RUNS.to_pickle(tmp_path / "runs.pkl.gz")
    with pytest.raises(SweepError, match="can run any code"):
        fit(tmp_path / "runs.pkl.gz")
    monkeypatch.setattr("sweep_tool.laws.table.files.MAX_BYTES", 1 << 20)
    with pytest.raises(SweepError, match="larger than the limit of 1 MB"):
        fit(saved(tmp_path, gzip.compress(b"0" * (2 << 20)), "runs.csv.gz"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text() + "1e9,1e9,-2\n", "row 27: loss is -2; it must be above 0"),
        (text("name,N,D,loss", "a,{0},{1},{2}") + "Total,1e10,1e12,70\n", "27: 'Total' looks like a summary"),
        (text() + "big,1e9,2\n", "row 27: N is 'big'"),
        (text() + "1,300,000,1e9,2\n", "27: has 5 cells under a header of 3"),
        (text("N\tD\tloss", "{0:.0f}\t{1:.0f}\t{2:.3f}", european), "row 2: loss is '4,.*', which may be"),
        (text("N (lakh),D,loss", "{0:.0f}e-5,{1},{2}"), r"the unit in 'N \(lakh\)' is not known"),
        (text("N,D,loss,loss"), "two columns are called 'loss'"),
        (text("N,D,val_loss,val/loss"), "choose with --loss"),
        ("", "holds no table"),
        (b"PK\x03\x04\x00\x00", "not a text file"),
        ('{"N": 1}\n{"N": ', ":2: is not valid JSON"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(content, message, tmp_path):
    with pytest.raises(SweepError, match=message):
        fit(saved(tmp_path, content))


PIECES = [
    "N",
    "D",
    "loss",
    "1",
    "2.5",
    "1,300",
    "3B",
    "-",
    ",",
    ";",
    "\t",
    '"',
    "\n",
    "\r",
    " ",
    "{",
    "}",
    "[",
    "]",
    ":",
    "e9",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.binary(max_size=60))
def test_any_file_gives_a_table_or_a_message(tmp_path, content):
    path = saved(tmp_path, content)
    try:
        assert read_table(path).columns.is_unique
        fit(path, draws=10)
    except SweepError as error:
        assert str(error).startswith(str(path))
