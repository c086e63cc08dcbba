"""Bytes to text in every encoding that editors save, and values to strict JSON."""

import math
import random
from typing import NamedTuple

import numpy as np
import pytest

from sweep_tool import SweepError
from sweep_tool.text import decode, read_text, strict_json

LIMIT = 1 << 20
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
ASCII_WORDS = ["N,D,loss", "lr: 1e-3", "1.5", ";", " ", "\n", "# coding: latin-1\n"]
WESTERN_WORDS = ["größer", "café", "µ", "×10^6", "5 €"]
OTHER_WORDS = ["☃", "学习率", "Потеря", "😀"]


def texts(words):
    """Yield seeded texts, from one character up. Like any table or sweep file, each starts with an ASCII one."""
    generator = random.Random(0)
    for length in (0, 1, 2, 4, 10, 100):
        for _ in range(20):
            yield generator.choice("a1#\n") + "".join(generator.choices(words, k=length))


def read(folder, data, fallback=None):
    if fallback:
        return decode(data, "file", fallback)
    path = folder / "file"
    path.write_bytes(data)
    return read_text(path, LIMIT, "file")


@pytest.mark.parametrize("fallback", [None, "cp1252"])
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["no mark", "mark"])
@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_is_read_exactly(tmp_path, encoding, mark, fallback):
    for text in ["", *texts(ASCII_WORDS + WESTERN_WORDS + OTHER_WORDS)]:
        assert read(tmp_path, (mark + text).encode(encoding), fallback) == text


def test_a_windows_table_is_read_exactly(tmp_path):
    for text in texts(ASCII_WORDS + WESTERN_WORDS):
        assert read(tmp_path, text.encode("cp1252"), fallback="cp1252") == text


def test_a_table_in_another_legacy_encoding_keeps_its_numbers(tmp_path):
    assert read(tmp_path, "名前、,loss\na,2.5\n".encode("shift_jis"), fallback="cp1252").endswith(",loss\na,2.5\n")


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "café"), ("cp1251", "Потеря"), ("gbk", "学习率")])
def test_without_a_fallback_a_legacy_encoding_is_refused_with_its_line(tmp_path, encoding, word):
    for text in texts(ASCII_WORDS):
        line = text.count("\n") + 1
        with pytest.raises(SweepError, match=f"file:{line}: is not UTF-8 .* save the file as UTF-8"):
            read(tmp_path, f"{text}{word}\n".encode(encoding))


class Bounds(NamedTuple):
    low: float
    high: float


def test_strict_json_has_null_for_numbers_that_are_not_finite():
    value = {"loss": np.float64("nan"), "bounds": Bounds(0.1 + 0.2, math.inf), "note": "NaN"}
    assert strict_json(value) == '{"loss": null, "bounds": [0.30000000000000004, null], "note": "NaN"}'
    assert strict_json(value, compact=True) == '{"loss":null,"bounds":[0.30000000000000004,null],"note":"NaN"}'
