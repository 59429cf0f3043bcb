"""Helpers that read a file through DMX."""

from support.queries import fetch_rows


def format_source(path, options=""):
    return f"'{path}' ({options})" if options else f"'{path}'"


def preview_file(con, path, options=""):
    return con.execute(f"SELECT * FROM {format_source(path, options)}")


def load_structure(con, path, columns, options=""):
    """Load a structure from the file. `columns` are like "Age LONG, Name TEXT"."""
    definitions = ", ".join(f"{column} DISCRETE" for column in columns.split(", "))
    return con.execute(
        f"CREATE OR REPLACE MINING STRUCTURE loaded ({definitions});"
        f"INSERT INTO MINING STRUCTURE loaded FROM {format_source(path, options)}"
    )


def load_cases(con, path, columns, options=""):
    """Return the rows of the file, parsed as the declared `columns`."""
    load_structure(con, path, columns, options)
    return fetch_rows(con, "SELECT * FROM MINING STRUCTURE loaded.CASES")
