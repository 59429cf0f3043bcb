"""IMPORT of a .dmm file or an XMLA script, compared with the equivalent DMX."""

import csv
import re
import shutil
from pathlib import Path

import pytest

import dmxlite
from support.queries import fetch_column, fetch_rows, fetch_value
from support.stored_models import list_names

DATA_DIRECTORY = Path(__file__).parents[3] / "samples" / "data"
EQUIVALENT_DMX = """
CREATE MINING STRUCTURE Buyers (
    [Customer Id] LONG KEY, Age LONG DISCRETIZED(EQUAL_AREAS, 4), [Größe [€]]] DOUBLE LOG NORMAL CONTINUOUS,
    Region TEXT NOT NULL DISCRETE, Family TEXT DISCRETE, [Bike Buyer] TEXT DISCRETE
) WITH HOLDOUT (30 PERCENT OR 500 CASES) REPEATABLE(12);
ALTER MINING STRUCTURE Buyers ADD MINING MODEL [Buyer Bayes] (
    [Customer Id], Age AS [Age Band], Region MODEL_EXISTENCE_ONLY, Family, [Bike Buyer] PREDICT_ONLY
) USING Naive_Bayes (MINIMUM_DEPENDENCY_PROBABILITY = 0.1);
ALTER MINING STRUCTURE Buyers ADD MINING MODEL [European Groups] (
    [Customer Id], [Größe [€]]] AS Income, [Bike Buyer] PREDICT
) USING Clustering WITH DRILLTHROUGH, FILTER (Region = 'Europe' AND [Größe [€]]] > 20000);
"""


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch, con):
    shutil.copytree(Path(__file__).parent / "fixtures" / "project", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    con.add_source("Shop DW", DATA_DIRECTORY)


def read_text(name):
    return Path(name).read_text("utf-8")


def replace_in_file(name, old, new):
    assert old in read_text(name)
    Path(name).write_text(read_text(name).replace(old, new, 1), "utf-8")


def read_csv_rows(name):
    return list(csv.DictReader(read_text(DATA_DIRECTORY / f"{name}.csv").splitlines()))


def get_family_label(customer):
    return "parent" if int(customer["Children"] or 0) else "no one's parent"


def get_expected_schema():
    with dmxlite.connect() as con:
        con.add_source("Shop DW", DATA_DIRECTORY)
        con.execute(EQUIVALENT_DMX)
        return con.schema()


def test_imported_schema_equals_the_equivalent_dmx(con):
    assert not con.execute("IMPORT FROM 'Buyers.dmm'").notices
    assert con.schema() == get_expected_schema()


def test_view_becomes_a_persisted_binding():
    with dmxlite.connect("a.dmdb") as con:
        (notice,) = con.execute("IMPORT FROM 'Buyers.dmm'").notices
    assert "CREATE DATA SOURCE [Shop DW]" in notice
    assert b"hunter2" not in Path("a.dmdb").read_bytes()
    with dmxlite.connect("a.dmdb") as con:
        con.add_source("Shop DW", DATA_DIRECTORY)
        con.execute("INSERT INTO MINING STRUCTURE Buyers")
        expected = [(int(row["CustomerId"]), get_family_label(row)) for row in read_csv_rows("customers")]
        assert fetch_rows(con, "SELECT [Customer Id], Family FROM Buyers.CASES") == expected
        assert fetch_value(con, "SELECT TOP 1 NODE_SUPPORT FROM [Buyer Bayes].CONTENT") == 2500
        assert fetch_column(
            con, "SELECT DISTINCT StructureColumn('Region') FROM [European Groups].CASES"
        ) == ["Europe"]


def build_expected_baskets(get_product_key=lambda line: line["Product"]):
    families = {row["CustomerId"]: get_family_label(row) for row in read_csv_rows("customers")}
    items = {}
    for line in read_csv_rows("order_lines"):
        items.setdefault(line["OrderId"], set()).add(get_product_key(line))
    return [
        (int(order["OrderId"]), items.get(order["OrderId"], set()), families[order["CustomerId"]])
        for order in read_csv_rows("orders")
        if int(order["OrderId"]) > 52000
    ]


def import_baskets(con):
    con.execute("IMPORT FROM 'Baskets.dmm'; INSERT INTO Baskets")
    cases = fetch_rows(con, "SELECT * FROM Baskets.CASES")
    return [(key, {item["Product"] for item in items}, buyer) for key, items, buyer in cases]


def test_named_query_nested_table_and_joined_name_column(con):
    assert import_baskets(con) == build_expected_baskets()
    products = fetch_column(con, "SELECT DISTINCT Items.Product FROM [Basket Bayes]")
    assert "Road Bike" in products
    assert "Jersey" not in products


def test_nested_table_may_reference_a_non_key_column(con):
    replace_in_file(
        "Shop.dsv", "SELECT OrderId, CustomerId", "SELECT OrderId, -OrderId AS Negated, CustomerId"
    )
    replace_in_file(
        "Shop.dsv", '<xs:element name="OrderId"', '<xs:element name="Negated" /><xs:element name="OrderId"'
    )
    replace_in_file("Baskets.dmm", "<ColumnID>OrderId", "<ColumnID>Negated")
    assert import_baskets(con) == [(-key, *rest) for key, *rest in reversed(build_expected_baskets())]


def test_compound_key_is_concatenated(con):
    second_key_column = "<KeyColumn><Source><TableID>dbo_order_lines</TableID><ColumnID>LineNumber</ColumnID></Source></KeyColumn>"
    replace_in_file(
        "Baskets.dmm",
        "Product</ColumnID></Source></KeyColumn>",
        f"Product</ColumnID></Source></KeyColumn>{second_key_column}",
    )
    assert import_baskets(con) == build_expected_baskets(
        lambda line: f"{line['Product']}|{line['LineNumber']}"
    )


def test_zero_or_blank_replaces_null(con):
    replace_in_file("Shop.dsv", "ELSE 'no one''s parent' ", "")
    source = '<Source xsi:type="ColumnBinding"><TableID>dbo_customers</TableID><ColumnID>Has Children'
    replace_in_file(
        "Buyers.dmm", source, f"<NullProcessing>ZeroOrBlank</NullProcessing><Trimming>Left</Trimming>{source}"
    )
    con.execute("IMPORT FROM 'Buyers.dmm'; INSERT INTO Buyers")
    assert set(fetch_column(con, "SELECT Family FROM Buyers.CASES")) == {"", "parent"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_xmla_script_uses_its_embedded_view_and_reports_other_objects(con, encoding):
    definitions = (
        f"<DataSources>{read_text('Shop.ds')}</DataSources><DataSourceViews>{read_text('Shop.dsv')}</DataSourceViews>"
        f"<Cubes><Cube><Name>Sales</Name></Cube></Cubes><MiningStructures>{read_text('Buyers.dmm')}</MiningStructures>"
    )
    script = f"<Batch><Create><ObjectDefinition><Database>{definitions}</Database></ObjectDefinition></Create><Process/></Batch>"
    Path("standalone").mkdir()
    Path("standalone/a.xmla").write_text(
        f'\n<?xml version="1.0" encoding="utf-16"?>{script}', encoding, newline="\r\n"
    )
    assert con.execute("IMPORT FROM 'standalone/a.xmla'").notices == [
        "not carried over: the cube [Sales]",
        "not carried over: the command [Process], which was not run",
    ]
    assert con.schema() == get_expected_schema()
    con.execute("INSERT INTO Buyers")
    assert fetch_value(con, "SELECT COUNT(*) FROM Buyers.CASES") == 3000


def test_a_script_for_one_model_adds_it_to_its_structure(con):
    model = re.search("<MiningModel>.*?</MiningModel>", read_text("Buyers.dmm"), re.DOTALL)[0]
    Path("m.xmla").write_text(
        "<Create><ParentObject><MiningStructureID>Buyers</MiningStructureID></ParentObject>"
        f"<ObjectDefinition>{model.replace('xsi:', '')}</ObjectDefinition></Create>"
    )
    with pytest.raises(dmxlite.DataError, match="no structure"):
        con.execute("IMPORT FROM 'm.xmla'")
    con.execute("IMPORT FROM 'Buyers.dmm'; DROP MINING MODEL [Buyer Bayes]; IMPORT FROM 'm.xmla'")
    assert sorted(con.schema().split()) == sorted(get_expected_schema().split())


@pytest.mark.parametrize(
    ("file_name", "old", "new", "notice", "model_count"),
    [
        ("Buyers.dmm", "Microsoft_Clustering", "Plug_In", r"model \[European Groups\]: .*Plug_In", 1),
        ("Buyers.dmm", "[Region] =", "1 = 1); DROP MINING MODEL x; --", r"model \[European Groups\]", 1),
        ("Buyers.dmm", "[Region] =", "[Country] =", r"model \[European Groups\]: .*Country", 1),
        ("Buyers.dmm", ">0.1<", ">7<", r"model \[Buyer Bayes\]: .*cannot be", 1),
        ("Buyers.dmm", "MINIMUM_DEPENDENCY", "UNHEARD_OF", r"parameter \[UNHEARD_OF_PROBABILITY\]", 2),
        ("Buyers.dmm", "EqualAreas", "Thresholds", r"\[Age\]: Thresholds is now AUTOMATIC", 2),
        ("Buyers.dmm", "MODEL_EXISTENCE_ONLY", "REGRESSOR", r"REGRESSOR flag of \[Region\]", 2),
        ("Buyers.dmm", "NOT NULL", "MANDATORY", r"flag of \[Region\] named MANDATORY", 2),
        ("Buyers.dmm", "<Content>Continuous", "<Content>Probability", "column .* is 'Probability'", 1),
        ("Buyers.dmm", "_CI_AS", "_CS_AS", r"collation of \[Buyers\]", 2),
        ("Buyers.dmm", "<Columns>", "<Description>Ours</Description><Columns>", "Description of", 2),
        ("Buyers.dmm", "<Columns>", "<CacheMode>ClearAfterProcessing</CacheMode><Columns>", "CacheMode", 2),
        ("Buyers.dmm", "<DataSourceViewID>", "<CubeID>c</CubeID><DataSourceViewID>", "from a cube", 2),
        ("Buyers.dmm", "<ColumnID>Age", "<ColumnID>Years", r"binding of \[Buyers\].*\[years\]", 2),
        ("Shop.dsv", "<ID>Shop View", "<ID>Other", r"no \.dsv file .* \[Shop View\]", 2),
        ("Shop.dsv", "</Schema>", "", "'Shop.dsv' cannot be read as XML", 2),
    ],
)
def test_unsupported_feature_is_reported(con, file_name, old, new, notice, model_count):
    replace_in_file(file_name, old, new)
    notices = con.execute("IMPORT FROM 'Buyers.dmm'").notices
    assert re.search(f"not carried over: .*{notice}", "\n".join(notices))
    assert len(list_names(con)) == model_count


def test_join_without_a_relationship_leaves_no_binding(con):
    replace_in_file("Shop.dsv", 'refer="Customer"', 'refer="Nothing"')
    assert "no relationship leads from" in " ".join(con.execute("IMPORT FROM 'Baskets.dmm'").notices)
    with pytest.raises(dmxlite.ProgrammingError, match="no source"):
        con.execute("INSERT INTO Baskets")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</Columns>", "", "cannot be read as XML: mismatched tag: line"),
        ("<MiningStructure ", '<!DOCTYPE a [<!ENTITY b SYSTEM "Shop.ds">]><MiningStructure ', "DOCTYPE"),
        (">30<", ">lots<", r"structure \[Buyers\] .*HoldoutMaxPercent .* 'lots'"),
        ("<Name>Family", "<Name>Region", r"two columns named \[Region\]"),
    ],
)
def test_malformed_file_imports_nothing(con, old, new, message):
    replace_in_file("Buyers.dmm", old, new)
    with pytest.raises(dmxlite.DataError, match=message):
        con.execute("IMPORT FROM 'Buyers.dmm'")
    assert not list_names(con, "STRUCTURE")


def test_other_xml_and_name_conflicts_are_rejected(con):
    shutil.copy("Shop.dsv", "a.xml")
    for name in ("a.xml", "Shop.dsv"):
        with pytest.raises(dmxlite.DataError, match="defines no mining structure"):
            con.execute(f"IMPORT FROM '{name}'")
    with pytest.raises(dmxlite.ProgrammingError, match="already has"):
        con.execute("IMPORT FROM 'Buyers.dmm'; IMPORT FROM 'Buyers.dmm'")


@pytest.mark.parametrize("file_name", ["Buyers.dmm", "Baskets.dmm", "Shop.dsv"])
def test_removing_or_blanking_any_line_raises_no_internal_error(file_name):
    lines, outcomes = read_text(file_name).splitlines(), set()
    for index, line in enumerate(lines):
        for replacement in ("", re.sub('(?<=>)[^<]+|(?<=[eyrhd]=")[^"]+(?=")', "", line)):
            Path(file_name).write_text("\n".join([*lines[:index], replacement, *lines[index + 1 :]]), "utf-8")
            try:
                dmxlite.connect().execute(f"IMPORT FROM '{file_name.replace('Shop.dsv', 'Baskets.dmm')}'")
                outcomes.add("imported")
            except dmxlite.Error:
                outcomes.add("rejected")
    assert "imported" in outcomes
