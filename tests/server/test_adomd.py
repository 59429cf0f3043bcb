"""Drives the server with Microsoft's ADOMD.NET client."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.queries import skip_unavailable
from support.server import ENDLESS_QUERY, FAILING_QUERY, PASSWORD

pytestmark = pytest.mark.xdist_group("server")


@pytest.fixture(scope="session")
def adomd():
    """The client's namespace. Only the DLL of the sempy package is loaded, not its cloud SDK."""
    package = find_spec("sempy")
    if not (package and find_spec("pythonnet") and os.environ.get("DOTNET_ROOT")):
        skip_unavailable("ADOMD.NET is not installed; source .ci/install-adomd")
    import_module("pythonnet").load("coreclr")
    assembly = Path(package.origin).parent / "lib/Microsoft.AnalysisServices.AdomdClient.dll"
    for reference in (str(assembly), "System.Data.Common"):
        import_module("clr").AddReference(reference)
    return import_module("Microsoft.AnalysisServices.AdomdClient")


@pytest.fixture
def client(adomd, server):
    connection = adomd.AdomdConnection(f"Data Source={server.url}/xmla;User ID=any;Password={PASSWORD}")
    connection.Open()
    yield connection
    connection.Close()


def create_command(client, text, /, **parameters):
    command = client.CreateCommand()
    command.CommandText = text
    for name, value in parameters.items():
        command.Parameters.Add(name, value)
    return command


def read_rows(reader):
    rows = []
    try:
        while reader.Read():
            cells = (reader.GetValue(index) for index in range(reader.FieldCount))
            rows.append(tuple(read_rows(cell) if hasattr(cell, "Read") else cell for cell in cells))
    finally:
        reader.Close()
    return rows


def test_nested_rowsets_and_scalar_parameters(client, library):
    query = "SELECT NODE_CAPTION AS [a b], @text, NODE_SUPPORT / 3, (SELECT SUPPORT FROM NODE_DISTRIBUTION) FROM Churn.CONTENT WHERE NODE_TYPE = 4"
    text = "<é> & ]]>"
    expected = [
        (*row[:3], [(cell["SUPPORT"],) for cell in row[3]]) for row in library.execute(query, {"text": text})
    ]
    reader = create_command(client, query, text=text).ExecuteReader()
    assert reader.GetName(0) == "a b"
    assert read_rows(reader) == expected


def test_rowset_parameters_train_an_isolated_session_model(client, server):
    system, table = import_module("System"), import_module("System.Data").DataTable()
    for name, type_name in (("Id", "Int32"), ("The Size", "String")):
        table.Columns.Add(name, system.Type.GetType(f"System.{type_name}"))
    for index in range(30):
        table.Rows.Add(system.Array[system.Object]([system.Int32(index), "L" if index % 3 else "S"]))
    definition = "CREATE SESSION MINING MODEL Mine (Id LONG KEY, [The Size] TEXT DISCRETE PREDICT) USING Microsoft_Decision_Trees"
    command = create_command(client, definition)
    command.Prepare()  # a second CREATE would fail
    command.ExecuteNonQuery()
    assert read_rows(create_command(client, "INSERT INTO Mine FROM @rows", rows=table).ExecuteReader()) == []
    assert read_rows(create_command(client, "SELECT [The Size] FROM Mine").ExecuteReader()) == [("L",)]
    assert server.run_query("SELECT * FROM Mine.CONTENT").status == 400


def test_schema_only_returns_no_rows(client):
    schema_only = import_module("System.Data").CommandBehavior.SchemaOnly
    reader = create_command(client, "SELECT * FROM Churn.CONTENT").ExecuteReader(schema_only)
    assert (reader.FieldCount, read_rows(reader)) == (21, [])


def test_a_fault_has_a_location(client, adomd):
    with pytest.raises(adomd.AdomdErrorResponseException, match="no model") as raised:
        create_command(client, "SELECT *\nFROM Chrun.CONTENT").ExecuteReader()
    location = raised.value.Errors[0].Location
    assert (location.StartLine, location.StartColumn) == (2, 6)


def test_a_late_error_is_raised(client, adomd):
    query = FAILING_QUERY.replace("SELECT *", "SELECT n") + " WHERE n < 100000"
    with pytest.raises(adomd.AdomdException, match="late failure"):
        read_rows(create_command(client, query).ExecuteReader())


def test_timeout_and_cancel(client, adomd):
    command = create_command(client, ENDLESS_QUERY)
    command.CommandTimeout = 1
    with pytest.raises(adomd.AdomdErrorResponseException, match="timeout of 1 s"):
        command.ExecuteReader()
    command.CommandTimeout = 20
    with ThreadPoolExecutor(1) as threads:
        future = threads.submit(lambda: command.ExecuteReader())
        while not future.done():
            time.sleep(0.3)
            command.Cancel()
    assert "cancelled" in str(future.exception())


def test_the_object_model(client, library):
    assert [model.Name for model in client.MiningModels] == ["Churn", "Segments", "Carts"]
    assert client.MiningStructures.Count == 3
    model = client.MiningModels["Churn"]
    assert [(column.Name, column.PredictionScore) for column in model.Columns][1] == ("Age", 0)
    assert len({str(service.Guid) for service in client.MiningServices}) == client.MiningServices.Count

    def list_node_ids(node):
        return [node.UniqueName, *(name for child in node.Children for name in list_node_ids(child))]

    expected = [name for (name,) in library.execute("SELECT NODE_UNIQUE_NAME FROM Churn.CONTENT")]
    assert sorted(list_node_ids(model.Content[0])) == sorted(expected)
    attributes = {attribute.Name: attribute.IsPredictable for attribute in model.Attributes}
    assert (attributes["Age"], attributes["Churn"]) == (False, True)
