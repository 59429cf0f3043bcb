"""Options for rows that are not data, short rows and missing values, and the hints that name them."""

import pytest

import dmxlite
from dmxlite.io.readers import chunked_reader
from support.files import load_structure, preview_file

CASES = {
    "SKIP_FOOTER = 2": (
        'Lake;Depth\nOhrid;288\nComo;425\n\nSource: "survey, 1998\n\n',
        [("Ohrid", 288), ("Como", 425)],
    ),
    "SKIP_AFTER_HEADER = 2": ('Lake,Depth\n"Its\nname",metres\nQ1,Q2\nOhrid,288\n', [("Ohrid", 288)]),
    "NULL_PADDING = TRUE": (
        'Lake,Depth,Note\r\n"Como,\nLario",425\r\n\r\n5" pond\r\nOhrid,288,"a ""b"", c"\r\nBled',
        [
            ("Como,\nLario", 425, None),
            ('5" pond', None, None),
            ("Ohrid", 288, 'a "b", c'),
            ("Bled", None, None),
        ],
    ),
    "NULL_PADDING": ("Lake,Depth\nBled\nOhrid,288\n", [("Bled", None), ("Ohrid", 288)]),
    "DECIMAL = ','": ("Depth\n30,6\n-1,25\n", [(30.6,), (-1.25,)]),
    "MISSING = 'Unknown'": ("Lake,Depth\nBled,UNKNOWN\nOhrid,288\n", [("Bled", None), ("Ohrid", 288)]),
}


@pytest.mark.parametrize("chunk_bytes", [7, 4096])
@pytest.mark.parametrize("options", CASES)
def test_option_gives_the_clean_rows(con, save, monkeypatch, options, chunk_bytes):
    monkeypatch.setattr(chunked_reader, "FIRST_BLOCK_BYTES", chunk_bytes)
    monkeypatch.setattr(chunked_reader, "BLOCK_BYTES", chunk_bytes)
    text, expected = CASES[options]
    assert preview_file(con, save(text), options).fetchall() == expected


@pytest.mark.parametrize(
    ("text", "options", "expected_hint"),
    [
        ("Lake,Depth\nComo,425\nOhrid,288\nEnd of report\n", "", "SKIP_FOOTER"),
        ("Lake,Depth\nComo,425\nMeasured,in May\n", "", "SKIP_FOOTER"),
        ("Lake,Depth\nname,metres\nComo,425\n", "", "SKIP_AFTER_HEADER"),
        ("Lake,Depth\nBled\nComo,425\n", "", "NULL_PADDING = TRUE"),
        ("Depth\n30,6\n", "", "DECIMAL = ','"),
        ("Lake,Depth\nComo,?\nBled,-\n", "MISSING = '?'", "MISSING = ('?', '-')"),
    ],
)
def test_hint_names_the_option(con, save, text, options, expected_hint):
    with pytest.raises(dmxlite.DataError) as raised:
        load_structure(con, save(text), "Depth LONG", options)
    assert expected_hint in raised.value.hint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("NULL_PADDING = TRUE", "line 3: 'Como,425,x' has 3 cells"),
        ("SKIP_AFTER_HEADER = 9", "exceeds the row count"),
        ("SKIP_FOOTER = 9", "is empty"),
    ],
)
def test_option_does_not_hide_an_error(con, save, options, message):
    with pytest.raises(dmxlite.DataError, match=message):
        preview_file(con, save("Lake,Depth\nBled\nComo,425,x\nOhrid,288\nGarda,346\n"), options)


def test_missing_accepts_signed_numbers(con, save):
    path = str(save("Lake,Depth\nComo,425\nBled,-999\nOhrid,x\nGarda,-0.5\n"))
    expected = [(425,), (None,), (None,), (None,)]
    query = "SELECT Depth FROM @path (MISSING = (-999, 'x', -0.5))"
    assert con.execute(query, {"path": path}).fetchall() == expected
