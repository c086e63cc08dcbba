"""The order of training data, and `sweep data prepare`."""

import gzip
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep_tool.trainers.llama.data import Mix, open_data, shuffled
from sweep_tool.trainers.llama.settings import Data


@given(st.integers(1, 300), st.integers(0, 2**64))
def test_the_order_is_a_permutation(count, key):
    assert sorted(shuffled(index, count, key) for index in range(count)) == list(range(count))


def test_a_mix_of_57_keeps_its_shares_and_repeats_nothing_early():
    weights = np.arange(1, 58)
    mix = Mix([""] * 57, [np.arange(1001) + 10_000 * source for source in range(57)], weights.tolist(), 4, seed=0)
    firsts = mix.batch(range(2 * weights.sum()))[:, 0]
    counts = Counter(firsts // 10_000)
    assert [counts[source] for source in range(57)] == pytest.approx(2 * weights, abs=1)
    assert len(set(firsts)) == len(firsts)
    assert (mix.batch([500, 7])[:, 0] == firsts[[500, 7]]).all()


def test_a_file_larger_than_memory_is_read_by_seed_and_step(tmp_path):
    with (tmp_path / "huge.bin").open("wb") as file:
        file.write(np.arange(4096, dtype=np.uint32).tobytes())
        file.truncate(200 << 30)
    data = Data(
        kind="tokens", train=str(tmp_path / "huge.bin"), val=str(tmp_path / "huge.bin"), dtype="uint32", vocab_size=9
    )
    assert open_data(data, 512, 0).train.batch(range(10**7, 10**7 + 8)).shape == (8, 513)
    first, again, other = (open_data(Data(kind="stdlib"), 8, seed).train.batch(range(4)) for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()


DOCUMENTS = [f"Document {number} is short, café." for number in range(300)]


@pytest.mark.download
def test_prepare_reads_every_kind_of_source_and_its_output_trains(project):
    import datasets
    from transformers import AutoTokenizer

    lines = [json.dumps({"text": text}) + "\n" for text in DOCUMENTS]
    project.write("a.jsonl", "\ufeff" + "".join(lines[:100]))
    (project.root / "b.jsonl.gz").write_bytes(gzip.compress("".join(lines[100:150]).encode()))
    pd.DataFrame({"text": DOCUMENTS[150:200]}).to_parquet("c.parquet")
    datasets.Dataset.from_dict({"text": DOCUMENTS[200:250]}).save_to_disk("saved")
    project.write("hub/train.jsonl", "".join(lines[250:299]))
    (project.root / "d.txt").write_text(DOCUMENTS[299], "utf-16")
    sources = ["a.jsonl", "b.jsonl.gz", "c.parquet", "saved", "hub", "d.txt"]
    project.run("data", "prepare", *sources, "-o", "out", "--val-share", "0.1")
    decode = AutoTokenizer.from_pretrained("openai-community/gpt2").decode
    train, val = (
        decode(np.fromfile(f"out/{name}.bin", np.uint16)).split("<|endoftext|>")[:-1] for name in ("train", "val")
    )
    assert sorted(train + val) == sorted(DOCUMENTS)
    assert len(val) == pytest.approx(30, abs=1)
    project.write("conf/data/mine.yaml", (project.root / "out/data.yaml").read_text())
    project.write(
        "sweep.yaml", "trainer: torch_llama\nparams: {model: 7k, data: mine, lr: 0.01, steps: 8, eval_tokens: 64}"
    )
    project.launch()
    (row,) = project.rows()
    assert row["epochs"] > 1
    assert "this budget repeats" in project.run("logs", row["run_id"]).stdout


@pytest.mark.download
def test_a_bad_record_is_named_and_nothing_is_left(project):
    project.write("a.jsonl", '{"text": "a"}\n{"body": "b"}\n')
    assert (
        "record 2 has no text under 'text' (it has body)"
        in project.run("data", "prepare", "a.jsonl", "-o", "out", status=2).stderr
    )
    assert not list(project.root.glob("*out*"))
