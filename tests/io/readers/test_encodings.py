"""A file has one encoding, whatever its length and however it is split."""

import pytest

import dmxlite
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.io.locations import Location
from dmxlite.io.opening import open_file
from dmxlite.io.readers import chunked_reader
from dmxlite.io.source import ColumnRequest
from support.files import preview_file


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunked_reader, "FIRST_BLOCK_BYTES", 64)
    monkeypatch.setattr(chunked_reader, "BLOCK_BYTES", 64)


@pytest.mark.parametrize("filler_count", [0, 100])
def test_windows_line_in_a_utf8_file_is_an_error(con, save, filler_count):
    content = "Town,Id\nMálaga,1\n".encode() + b"Bern,2\n" * filler_count + "Köln,3\n".encode("cp1252")
    with pytest.raises(dmxlite.DataError, match=r"not valid utf-8: byte 0xF6 in 'K.ln,3'(?s:.*)ENCODING"):
        preview_file(con, save(content))


@pytest.mark.parametrize("filler_count", [0, 100])
def test_windows_file_stays_windows_where_a_line_is_also_utf8(con, save, filler_count):
    path = save(("Text,Id\nKöln,1\n" + "Bern,2\n" * filler_count + "Ã©,3\n").encode("cp1252"))
    result = preview_file(con, path)
    assert result.fetchall()[-1] == ("Ã©", 3)
    assert result.notices == [
        "'data.csv' is not UTF-8, so it was read as Windows-1252; ENCODING names another"
    ]


def test_partitions_of_a_file_share_its_encoding(save):
    path = save(("Text,Id\nKöln,1\n" + "Bern,2\n" * 100 + "Ã©,3\n").encode("cp1252"))
    readers = (
        open_file(Location(path.name, str(path.parent)), Diagnostics())
        .partition([ColumnRequest(0)], 4)
        .readers
    )
    assert len(readers) > 1
    assert list(readers[-1](Diagnostics()))[-1]["Text"][-1].as_py() == "Ã©"
