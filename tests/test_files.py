"""Text as people save it, and our own records."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pba
from pba.core.files import read_text
from pba.core.records import Record

WORDS = ["niño", "año", "café", "größe", "señal", "crème", "œuf", "São Tomé", "a", "IMG_0042"]
WIDER = [*WORDS, "猫", "собака", "고양이", "قطة", "🐈", "λόγος", "°C", "½"]


def manifest(words):
    return "path,label\n" + "".join(f"{word}/{n}.jpg,{word}\n" for n, word in enumerate(words))


@settings(max_examples=300)
@given(
    st.tuples(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.lists(st.sampled_from(WIDER)))
    | st.tuples(st.just("cp1252"), st.lists(st.sampled_from(WORDS)))
)
def test_text_comes_back_from_each_encoding(tmp_path_factory, case):
    encoding, words = case
    path = tmp_path_factory.getbasetemp() / "list.csv"
    path.write_bytes(manifest(words).replace("\n", "\r\n").encode(encoding))
    assert read_text(path, "manifest", 10**6) == manifest(words)


def test_what_cannot_be_decoded_is_to_be_saved_as_utf_8(tmp_path):
    (tmp_path / "list.csv").write_bytes(manifest(["собака", "кот"]).encode("cp1251"))
    with pytest.raises(pba.PBAError, match=r"list\.csv.*Save the manifest as UTF-8"):
        read_text(tmp_path / "list.csv", "manifest", 10**6)


class Names(Record):
    FORMAT = "pba-names"
    names: list[str]


def test_a_record_keeps_names_that_are_not_unicode_and_says_what_it_lacks(tmp_path):
    path, record = tmp_path / "names.json", Names(names=["caf\udce9"])
    record.write(path)
    assert Names.read(path) == record
    path.write_text(path.read_text().replace('"names"', '"other"'))
    with pytest.raises(pba.PBAError, match=r"names\.json is damaged \(names: Field required"):
        Names.read(path)
