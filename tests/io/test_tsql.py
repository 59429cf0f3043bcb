"""T-SQL over files. Each expected value is what SQL Server's documentation prescribes."""

from datetime import date, datetime, timedelta
from decimal import Decimal as D

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmxlite
from support.queries import fetch_rows

PEOPLE = """\
Id,Name,City,Age,Score,Born,Zip
1,Ann,Rome,30,1.5,1990-03-04,01234
2,ANN,rome,41,2.5,1985-12-31,98052
3,Bob,Oslo,,4.25,2000-02-29,00501
4,Émile,,20,,1970-01-01,10001
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    (directory / "People.csv").write_text(PEOPLE, encoding="utf-8")
    (directory / "Sales.Store.csv").write_text("Id\n7\n")
    orders = {
        "Person": pa.array([1, 1, 3, 9], pa.int32()),
        "Item": pa.array(["Tea ", "tea", "Jam", None]).dictionary_encode(),
        "Price": pa.array([D("1.10"), D("2.25"), D("3.00"), None], pa.decimal128(9, 2)),
        "Paid": [True, False, True, None],
    }
    pq.write_table(pa.table(orders), directory / "Orders.parquet")
    return directory


@pytest.fixture
def run_query(con, directory):
    con.add_source("db", directory)
    return lambda sql: fetch_rows(con, "SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql})


VALUES = {
    "arithmetic": {
        "7/2": 3, "-7/2": -3, "7%3": 1, "-7%3": -1, "1 + 7 % 3": 2, "2 * 7 % 4": 2, "7/2.0": D("3.5"),
        "1.0/3": D("0.333333"), "2.0/3": D("0.666666"), "7e0/2": 3.5, "1.5*2.25": D("3.375"), "'7'/2": 3,
        "'1' + 2": 3, "5 & 3": 1, "1 | 2 + 4": 7, "5 ^ 1": 4, "NULL + 1": None, "0.1 + 0.2": D("0.3"),
        "2147483648 / 10": D("214748364.8"), "CAST(10 AS money) / 3": D("3.3333"), "5.5 % 2": D("1.5"),
    },
    "casts": {
        "CAST(2.7 AS int)": 2, "CAST(-2.7e0 AS int)": -2, "CAST(CAST(2.7 AS money) AS int)": 3,
        "CAST(' 12 ' AS int)": 12, "CAST('' AS int)": 0, "TRY_CAST('1.5' AS int)": None,
        "TRY_CONVERT(int, 'abc')": None, "TRY_CAST(300 AS tinyint)": None, "CAST(0.1 AS float)": 0.1,
        "CAST(16777217 AS real)": 16777216.0, "CAST(5 AS bit)": True, "CAST('false' AS bit)": False,
        "CAST(2.345 AS decimal(5, 2))": D("2.35"), "CAST(2.5 AS decimal)": 3, "CAST('$1,200.5' AS money)": D("1200.5"),
        "CAST('abcdef' AS varchar(3))": "abc", "CAST('a' AS char(3)) + '|'": "a  |", "CAST(0.50 AS varchar)": "0.50",
        "LEN(CAST(REPLICATE('x', 40) AS varchar))": 30, "CAST(1234567e0 AS varchar(20))": "1.23457e+006",
        "CAST(CAST(1 AS bit) AS varchar(max))": "1", "CAST(CAST(1.239 AS money) AS varchar)": "1.24",
        "CAST(NULL AS int)": None,
    },
    "text": {
        "'a' + ' ' + N'b'": "a b", "'a' + NULL": None, "LEN('ab  ')": 2, "LEFT('abc', 2)": "ab", "RIGHT('abc', 0)": "",
        "SUBSTRING('abcdef', 0, 3)": "ab", "SUBSTRING('abcdef', -5, 3)": "", "SUBSTRING('abcdef', 2, 3)": "bcd",
        "SUBSTRING('abc', NULL, 1)": None, "REPLACE('aXbx.', 'x', '\\1')": "a\\1b\\1.", "REPLACE('a.b', '.', '')": "ab",
        "REPLACE('ab', '', 'x')": "ab", "CHARINDEX('B', 'abab')": 2, "CHARINDEX('b', 'abab', 3)": 4,
        "CHARINDEX('', 'a')": 0, "CHARINDEX('z', 'ab', 2)": 0, "CHARINDEX('a', NULL)": None,
        "PATINDEX('%[0-9]%', 'ab1')": 3, "PATINDEX('b%', 'ab')": 0, "CONCAT('a', NULL, 1)": "a1",
        "CONCAT_WS('-', 'a', NULL, 'b')": "a-b", "STUFF('abcdef', 2, 3, 'X')": "aXef", "UPPER('aßé')": "AßÉ",
        "UPPER('')": "", "LTRIM(RTRIM(' a '))": "a", "TRIM(' a ')": "a", "REVERSE('abc')": "cba", "SPACE(-1)": None,
        "ASCII('A')": 65, "CHAR(65) + NCHAR(233)": "Aé", "UNICODE('')": None, "LEFT(12345, 2)": "12",
    },
    "numbers and NULL": {
        "ROUND(2.5, 0)": 3, "ROUND(2.5e0, 0)": 3.0, "ROUND(2.675e0, 2)": 2.67, "ROUND(1250, -2)": 1300,
        "ROUND(150.75, 0, 1)": 150, "FLOOR(-1.5)": -2, "CEILING(1.2e0)": 2.0, "ABS(-3)": 3, "SIGN(-2.5)": -1,
        "POWER(2, 0.5)": 1, "POWER(2.0, 0.5)": D("1.4"), "POWER(2, 10)": 1024, "SQRT(16)": 4.0, "LOG(EXP(2))": 2.0,
        "LOG(8, 2)": 3.0, "LOG10(100)": 2.0, "SQUARE(3)": 9.0, "ISNULL(CAST(NULL AS int), 2.7)": 2,
        "COALESCE(CAST(NULL AS int), 2.7)": D("2.7"), "ISNULL(CAST(NULL AS varchar(2)), 'abc')": "ab",
        "NULLIF('a', 'A')": None, "IIF(1 > 2, 'x', 'y')": "y", "CHOOSE(2, 'a', 'b')": "b",
        "CASE 'a' WHEN 'A ' THEN 1 ELSE 0.5 END": 1,
    },
    "lengths of constants": {
        "ISNULL(CASE WHEN 1 = 2 THEN 'Y' WHEN 1 = 3 THEN 'No' END, 'Unknown')": "Un",
        "COALESCE(NULLIF('a', 'a'), 'Unknown')": "Unknown", "ISNULL(NULLIF('a', 'a') + 'bc', 'Unknown')": "Unk",
        "ISNULL(NULL, 'Unknown')": "Unknown", "ISNULL('a' + NULL, 'b')": "b", "IIF(1 = 1, 'long', 'a')": "long",
    },
    "ISNUMERIC, ISDATE and STR": {
        "STR(123.45, 6, 1)": " 123.5", "STR(123.45, 2, 2)": "**", "STR(7)": "         7", "STR(-1.256, 4, 2)": "-1.3",
        "STR(2.5, 1)": "3", "STR(-0.125, 5, 2)": "-0.13", "STR(2.675e0, 4, 2)": "2.67", "STR(1, 0)": None,
        "STR(NULL)": None, "ISNUMERIC(' -1.5e3')": 1, "ISNUMERIC('$1,200')": 1, "ISNUMERIC('-')": 1, "ISNUMERIC(12)": 1,
        "ISNUMERIC('')": 0, "ISNUMERIC(NULL)": 0, "ISNUMERIC('1a')": 0, "ISNUMERIC('1.2.3')": 0,
        "ISDATE('04/15/2008')": 1, "ISDATE('15/04/2008')": 0, "ISDATE(NULL)": 0, "ISDATE('')": 0, "ISDATE(20080415)": 1,
    },
    "date formats": {
        "TRY_CAST('03/04/25' AS date)": date(2025, 3, 4), "TRY_CAST('3.4.50' AS date)": date(1950, 3, 4),
        "TRY_CAST('960415' AS date)": date(1996, 4, 15), "TRY_CAST('1996' AS date)": date(1996, 1, 1),
        "TRY_CAST('april 15, 96' AS date)": date(1996, 4, 15), "TRY_CAST('15-Apr-05' AS date)": date(2005, 4, 15),
        "TRY_CAST('Apr 1996' AS date)": date(1996, 4, 1), "TRY_CAST('14:30' AS datetime)": datetime(1900, 1, 1, 14, 30),
        "TRY_CAST('Jan  5 2005  2:07PM' AS datetime)": datetime(2005, 1, 5, 14, 7),
        "TRY_CAST('1/5/2005 4 am' AS datetime)": datetime(2005, 1, 5, 4),
        "TRY_CAST('2005-01-05T10:00:00Z' AS datetime)": datetime(2005, 1, 5, 10),
        "TRY_CAST('20050105 10:00:00:500' AS datetime)": datetime(2005, 1, 5, 10, 0, 0, 500_000),
        "TRY_CAST(20050701 AS datetime)": None, "CAST(NULLIF('a', 'a') AS date)": None,
        "CONVERT(date, '2020-03-04', 101)": date(2020, 3, 4), "CONVERT(date, '04-03-2020', 103)": date(2020, 3, 4),
        "DATEDIFF(day, '2005-12-31 23:59:59.9999999', '2006-01-01 00:00:00.0000000')": 1,
        "DAY('2010-04-30T23:01:01.1234567 -07:00')": 30,
        "{d '2020-03-04'}": datetime(2020, 3, 4),
        "CAST(CAST('2020-03-04 15:07' AS datetime) AS varchar)": "Mar  4 2020  3:07PM",
        "CONVERT(varchar(11), CAST('2020-03-14' AS date), 100)": "Mar 14 2020",
        "CAST('2020-03-04 23:59:30' AS smalldatetime)": datetime(2020, 3, 5),
        "CAST('2020-03-04 10:00:29' AS smalldatetime)": datetime(2020, 3, 4, 10),
        "CAST('2020-03-04 10:00:59.5' AS datetime2(0))": datetime(2020, 3, 4, 10, 1),
    },
    "GREATEST, LEAST and DATETRUNC": {
        "GREATEST(1, 2.5, NULL)": D("2.5"), "LEAST('7', 10)": 7, "LEAST(NULL, NULL)": None,
        "GREATEST('a', 'B', NULL)": "B", "LEAST('a', NULL, 'B')": "a",
        "DATETRUNC(quarter, '2024-05-17 10:30')": datetime(2024, 4, 1),
        "DATETRUNC(week, CAST('2024-01-07' AS date))": date(2024, 1, 7),
        "DATETRUNC(wk, CAST('2024-01-06' AS date))": date(2023, 12, 31),
        "DATETRUNC(iso_week, CAST('2024-01-07' AS date))": date(2024, 1, 1),
        "DATETRUNC(dy, '2024-05-17 10:30')": datetime(2024, 5, 17),
        "DATETRUNC(hour, '2024-05-17 10:30')": datetime(2024, 5, 17, 10),
    },
    "precedence and result types": {
        "6 & 3 - 1 + 4": 5, "1 | 2 + 1 & 6 - 1": 3, "1 | (2 + 1)": 3,
        "CAST(DATEADD(day, 1, '2020-03-13') AS varchar(6))": "Mar 14",
        "CAST(CAST('2020-03-13' AS datetime) + 1 AS varchar(6))": "Mar 14",
    },
    "dates": {
        "CAST('20240101' AS date)": date(2024, 1, 1), "CAST('03/04/2025' AS date)": date(2025, 3, 4),
        "CONVERT(date, '03/04/2025', 103)": date(2025, 4, 3), "TRY_CAST('2024-02-30' AS date)": None,
        "CAST('2024-01-01 23:59:59.999' AS datetime)": datetime(2024, 1, 2),
        "CONVERT(varchar(10), CAST('2024-01-02 03:04' AS datetime), 120)": "2024-01-02",
        "CONVERT(char(8), CAST('2024-01-02' AS date), 112)": "20240102",
        "CONVERT(varchar, CAST('2024-01-02' AS date), 1)": "01/02/24",
        "DATEPART(weekday, '2024-01-07')": 1, "DATEPART(wk, '2022-01-02')": 2, "DATEPART(isowk, '2022-01-02')": 52,
        "DATEPART(q, '2024-05-01')": 2, "DATEPART(dy, '2024-02-01')": 32, "DATENAME(month, '2024-05-01')": "May",
        "DATEDIFF(week, '2024-01-06', '2024-01-07')": 1, "DATEDIFF(yy, '2023-12-31', '2024-01-01')": 1,
        "DATEDIFF(month, '2024-03-01', '2024-01-31')": -2, "DATEDIFF(hour, '1960-01-01 00:59', '1960-01-01 01:00')": 1,
        "DATEDIFF(day, 0, '1900-01-03')": 2, "DATEADD(month, 1, '2024-01-31')": datetime(2024, 2, 29),
        "DATEADD(day, 1.9, CAST('2024-01-01' AS date))": date(2024, 1, 2),
        "DATEADD(month, DATEDIFF(month, 0, '2024-05-17'), 0)": datetime(2024, 5, 1),
        "CAST('2024-01-01' AS datetime) + 1.5": datetime(2024, 1, 2, 12), "EOMONTH('2023-02-10')": date(2023, 2, 28),
        "DATEFROMPARTS(2024, 2, 3)": date(2024, 2, 3), "YEAR('2024-05-01') * 100 + MONTH('2024-05-01')": 202405,
    },
}  # fmt: skip


@pytest.mark.parametrize("family", VALUES)
def test_scalar_expressions(run_query, family):
    expected = VALUES[family]
    (actual,) = run_query("SELECT " + ", ".join(expected))
    assert dict(zip(expected, actual, strict=True)) == expected


def test_conditions(run_query):
    conditions = [
        "'Ann' = 'ANN'", "'a' = 'a  '", "'é' <> 'e'", "'a' < 'B'", "'é' < 'f'", "'Bob' LIKE '[A-C]%'",
        "'Dan' LIKE '[^a-c]_N'", "'a%' LIKE 'a!%' ESCAPE '!'", "'a.c' NOT LIKE 'a[.]d'", "'abc ' LIKE 'abc'",
        "'abc' NOT LIKE 'abc '", "'ABC' LIKE '%' + 'b' + '%'", "'b' IN ('A', 'B')", "'b' BETWEEN 'A' AND 'C'",
        "'01' = 1", "1 = 1.0", "NULL IS NULL", "1 IS NOT NULL", "NOT 1 = 2", "2 > ALL (SELECT 1)",
        "1 = 1 OR 1 = 2 AND 1 = 3", "CAST(1 AS bit) = 'true'", "1 NOT BETWEEN 2 AND 3", "1 != 2",
        "'<=50K' < '0'", "'~' < 'a'", "'a_' < 'a1'", "'9' < 'a'", "'a' COLLATE DATABASE_DEFAULT = 'A'",
        "ABS(CHECKSUM(NEWID())) % 10 BETWEEN 0 AND 9",
    ]  # fmt: skip
    (actual,) = run_query("SELECT " + ", ".join(f"IIF({condition}, 1, 0)" for condition in conditions))
    assert [condition for condition, is_true in zip(conditions, actual, strict=True) if not is_true] == []


QUERIES = {
    "SELECT TOP 2 [Id] FROM [AW].[dbo].[people] WITH (NOLOCK);": [(1,), (2,)],
    "SET NOCOUNT ON; SELECT MAX(Id) FROM People OPTION (MAXDOP 1)": [(4,)],
    "SELECT ISNULL(City, 'A very long way off') FROM People WHERE Id = 4": [("A very long way off",)],
    "SELECT Id, k, v FROM People UNPIVOT (v FOR k IN (age, Score)) u WHERE Id > 1":
        [(2, "Age", 41), (2, "Score", 2.5), (3, "Score", 4.25), (4, "Age", 20)],
    "SELECT * FROM (SELECT Name, City, Score FROM People) s PIVOT (SUM(Score) FOR City IN ([ROME], Oslo)) p ORDER BY 1":
        [("Ann", 4, None), ("Bob", None, 4.25), ("Émile", None, None)],
    "SELECT [1], p.[9] FROM (SELECT Person, Item FROM Orders) s PIVOT (COUNT(Item) FOR Person IN ([1], [9])) p": [(2, 0)],
    "SELECT COUNT(*) FROM People UNPIVOT (v FOR k IN (Name, City)) u JOIN Orders o ON o.Person = u.Id": [(6,)],
    "SELECT STR(Score, 3, 1), ISNUMERIC(Zip), ISDATE(Name) FROM People WHERE Id > 2": [("4.3", 1, 0), (None, 1, 0)],
    "WITH log(n) AS (SELECT LOG(1)) SELECT year.n FROM (SELECT * FROM log) AS year(n)": [(0,)],
    "SELECT CAST(Born AS varchar(10)), CONVERT(char(7), Born) FROM People WHERE Id = 1": [("1990-03-04", "1990-03")],
    "SELECT STRING_AGG(City, ', '), STRING_AGG(Id, NULL) FROM People": [("Rome, rome, Oslo", "1234")],
    "SELECT STRING_AGG(Name, '|') WITHIN GROUP (ORDER BY Age DESC) FROM People GROUP BY Name ORDER BY Name":
        [("ANN|Ann",), ("Bob",), ("Émile",)],
    "DECLARE @n int = 1, @city AS varchar(9) = 'ROME'; SELECT TOP (@N) Id FROM People WHERE City = @city": [(1,)],
    "DECLARE @d date DECLARE @n int = 2.9 SET @d = '19900101' SET @n = @n * 2 "
    "SELECT Id, @n FROM People WHERE Born > @d": [(1, 4), (3, 4)],
    "DECLARE @s varchar = 'abc', @unset int; SELECT @s, @unset": [("a", None)],
    "DECLARE @top int = (SELECT MAX(Id) FROM People); WITH People AS (SELECT 1 AS Id) SELECT @top FROM People": [(4,)],
    "SELECT Id FROM Sales.Store": [(7,)],
    "SELECT Zip FROM [People.csv] WHERE Name = 'ann' AND Born > '19860101'": [("01234",)],
    "SELECT n = 7, 'm' = Id FROM People WHERE Zip = 501": [(7, 3)],
    "SELECT AVG(Age), AVG(Score), SUM(Age), COUNT(Age), COUNT(*) FROM People": [(30, 2.75, 91, 3, 4)],
    "SELECT SUM(ISNULL(Age, '0')), MAX(CONVERT(char(4), ISNULL(Born, 0), 112)) FROM People": [(91, "2000")],
    "SELECT NULL + COUNT(*) FROM People": [(None,)],
    "SELECT AVG(Price), SUM(Price), COUNT(DISTINCT Item) FROM Orders": [(D("2.116666"), D("6.35"), 2)],
    "SELECT MIN(Name), MAX(Name), STDEVP(Id * 0) FROM People WHERE Id > 1": [("ANN", "Émile", 0)],
    "SELECT City, COUNT(*) FROM People GROUP BY City ORDER BY City": [(None, 1), ("Oslo", 1), ("Rome", 2)],
    "SELECT LEFT(Name, 2) + '.' FROM People GROUP BY LEFT(Name, 2) HAVING COUNT(*) > 1": [("An.",)],
    "SELECT Name + City FROM People GROUP BY Name, Name + City HAVING COUNT(*) > 1": [("AnnRome",)],
    "SELECT Age / 20, COUNT(*) FROM People GROUP BY Age / 20 ORDER BY 2 DESC, 1": [(1, 2), (None, 1), (2, 1)],
    "SELECT DISTINCT Item FROM Orders ORDER BY Item DESC": [("Tea ",), ("Jam",), (None,)],
    "SELECT Id FROM People ORDER BY Age": [(3,), (4,), (1,), (2,)],
    "SELECT -Id AS Id FROM People ORDER BY Id": [(-4,), (-3,), (-2,), (-1,)],
    "SELECT TOP 1 WITH TIES LEN(Name) FROM People ORDER BY Name": [(3,), (3,)],
    "SELECT TOP 30 PERCENT Id FROM People ORDER BY Id DESC": [(4,), (3,)],
    "SELECT Id FROM People ORDER BY Id OFFSET 1 ROWS FETCH NEXT 2 ROWS ONLY": [(2,), (3,)],
    "SELECT COUNT(*) FROM (SELECT TOP 3 Id FROM People ORDER BY NEWID()) AS s": [(3,)],
    "SELECT p.Id, Price FROM People p JOIN Orders o ON o.Person = p.Id WHERE Paid = 1 ORDER BY 1": [(1, D("1.1")), (3, 3)],
    "SELECT COUNT(*) FROM People p LEFT OUTER JOIN Orders o ON o.Person = p.Id": [(5,)],
    "SELECT COUNT(*) FROM People p FULL JOIN Orders o ON o.Person = p.Id": [(6,)],
    "SELECT COUNT(*) FROM People a, People b WHERE a.Name = b.Name": [(6,)],
    "SELECT COUNT(*) FROM (People a JOIN People b ON a.Id = b.Id) CROSS JOIN Orders": [(16,)],
    "SELECT COUNT(*) FROM People a LEFT JOIN Orders o JOIN People b ON b.Id = o.Person ON a.Id = b.Id": [(5,)],
    "SELECT Id FROM People p WHERE NOT EXISTS (SELECT * FROM Orders WHERE Person = p.Id) ORDER BY Id": [(2,), (4,)],
    "SELECT Id FROM People WHERE City IN (SELECT 'OSLO')": [(3,)],
    "SELECT Id FROM People WHERE Id NOT IN (SELECT Age FROM People)": [],
    "SELECT (SELECT COUNT(*) FROM Orders WHERE Person = Id) FROM People ORDER BY Id": [(2,), (0,), (1,), (0,)],
    "SELECT 8 / (SELECT COUNT(*) FROM People)": [(2,)],
    "SELECT Id, x.Price FROM People OUTER APPLY (SELECT TOP 1 Price FROM Orders WHERE Person = Id "
    "ORDER BY Price DESC) x WHERE Id < 3 ORDER BY Id": [(1, D("2.25")), (2, None)],
    "WITH a(n) AS (SELECT Id FROM People), b AS (SELECT n FROM a WHERE n > 2) "
    "SELECT COUNT(*) FROM a JOIN b ON a.n < b.n": [(5,)],
    "SELECT Name FROM People UNION SELECT 'bob ' ORDER BY Name": [("Ann",), ("Bob",), ("Émile",)],
    "SELECT TOP 1 Id FROM People UNION ALL SELECT TOP 2 Person + 0.5 FROM Orders": [(1,), (D("1.5"),), (D("1.5"),)],
    "SELECT City FROM People EXCEPT SELECT 'ROME' ORDER BY 1": [(None,), ("Oslo",)],
    "SELECT City FROM People INTERSECT SELECT 'ROME'": [("Rome",)],
    "SELECT x FROM (VALUES (1), (2)) AS v(x)": [(1,), (2,)],
    "SELECT ROW_NUMBER() OVER (PARTITION BY Name ORDER BY Age DESC), LAG(Age, 1, 0) OVER (ORDER BY Id), "
    "SUM(Id) OVER (ORDER BY Id ROWS 1 PRECEDING) FROM People ORDER BY Id": [(2, 0, 1), (1, 30, 3), (1, 41, 5), (1, None, 7)],
    "SELECT CASE WHEN Age = 20 THEN 0 ELSE 100 / (Age - 20) END FROM People": [(10,), (4,), (None,), (0,)],
}  # fmt: skip


@pytest.mark.parametrize("sql", QUERIES)
def test_queries(run_query, sql):
    assert run_query(sql) == QUERIES[sql]


@pytest.mark.parametrize(
    ("template", "column", "expected"),
    [
        ("REPLACE({}, 'n', 'm')", "Name", "Amm"),
        ("ROUND({}, 1)", "Score", 1.5),
        ("CAST(CAST({} AS varchar(9)) AS int)", "Id", 1),
        ("SQRT({})", "Id", 1),
        ("DATEADD(year, 1, {})", "Born", datetime(2010, 3, 4)),
        ("NULLIF({}, 'x')", "Name", "Ann"),
        ("({} + 0.1)", "Score", 3.5),
    ],
)
def test_functions_nested_twenty_deep(run_query, template, column, expected):
    expression = column
    for _ in range(20):
        expression = template.format(expression)
    assert run_query(f"SELECT {expression} FROM People WHERE Id = 1") == [(expected,)]


def test_bound_operands_work_with_groups_windows_and_subqueries(run_query):
    key = "REPLACE(REPLACE(REPLACE(Name, 'n', 'm'), 'm', 'x'), 'x', 'y')"
    sql = f"""SELECT LEFT({key}, COUNT(*)), SUBSTRING({key}, (SELECT 2), ROW_NUMBER() OVER (ORDER BY MIN(Id))),
        ROUND(AVG(Score) / MIN(Id), 1 + 1), SUM(Score) * (Age / 30)
        FROM People WHERE Id < 4 GROUP BY {key}, Age / 30 ORDER BY MIN(Id)"""
    assert run_query(sql) == [("Ay", "y", 2, 4), ("B", "ob", 1.42, None)]


def test_getdate_is_local_and_has_no_zone(run_query):
    ((now,),) = run_query("SELECT GETDATE()")
    assert now.tzinfo is None and abs(now - datetime.now()) < timedelta(minutes=5)


ERRORS = {
    "SELECT CONVERT(int, 'abc')": "cannot convert 'abc' to int",
    "SELECT CAST('1.5' AS int)": "cannot convert",
    "SELECT CAST('3/4/5' AS date)": "cannot convert",
    "SELECT YEAR(20050701)": "cannot convert '20050701' to datetime",
    "SELECT DATEADD(year, 9000, '2020-01-01')": "outside the years",
    "SELECT CAST('2020-01-01' AS datetime) + 2950000": "outside the years",
    "SELECT DATEFROMPARTS(0, 1, 1)": "outside the years",
    "SELECT DATEDIFF(day, '2020-01-01 23:00+05:00', 0)": "no zone",
    "SELECT CHECKSUM(Id) FROM People": "NEWID",
    "SELECT * FROM People PIVOT (MAX(Age + 1) FOR City IN (Rome)) p": "name a column",
    "SELECT CAST(12345 AS varchar(2))": "cannot convert",
    "SELECT Id FROM People WHERE Name = 1": "cannot convert 'Ann'",
    "SELECT Score / 0 FROM People": "division by zero",
    "SELECT CONVERT(int)": "takes a type, a value",
    "SELECT CONVERT(1, 103)": "takes a type, a value",
    "SELECT SQRT(-1)": "floating point",
    "SELECT LEFT('a', -1)": "negative",
    "SELECT 100 / -5 * 2": "parentheses",
    "SELECT SUM(Name) FROM People": "needs numbers",
    "SELECT (SELECT Id FROM People)": "(?i)more than one row",
    "SELECT Name, COUNT(*) FROM People": "GROUP BY",
    "SELECT Nme FROM People": r"did you mean \[Name\]",
    "SELECT * FROM Peple": r"did you mean \[People\]",
    "SELECT Id FROM People a, People b": "ambiguous",
    "SELECT FORMAT(Born, 'd') FROM People": "CONVERT",
    "SELECT CAST(Born AS varchar) FROM People": "style",
    "SELECT Name COLLATE Latin1_General_BIN FROM People": "does not support",
    "SELECT City FROM People GROUP BY ROLLUP (City)": "does not support",
    "SELECT * FROM People TABLESAMPLE (10 PERCENT)": "does not support",
    "WITH r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r) SELECT * FROM r": "recursive",
    "SELECT date_diff('day', Born, Born) FROM People": "DIALECT = 'duckdb'",
    "SELECT 7 // 2": "DIALECT = 'duckdb'",
    "SELECT * FROM read_csv('People.csv')": "does not support",
    "DELETE FROM People": "single query that reads",
    "SELECT * INTO copy FROM People": "single query that reads",
    "SELECT 1; SELECT 2": "single query that reads",
    "EXEC sp_who": "single query that reads",
    "SELECT 'a": "not closed",
    "SELECT " + "ABS(" * 2000 + "1" + ")" * 2000: "nested too deeply|cannot be read",
    "SELECT " + "IIF(" * 25 + "1" + " BETWEEN 0 AND 1, 1, 0)" * 25: "nested",
    "SELECT Id FROM People WHERE Age = 'True'": "only 0 and 1",
    "SELECT DATETRUNC(hour, CAST(Born AS date)) FROM People": "cannot truncate",
    "SELECT DATETRUNC(weekday, Born) FROM People": "cannot truncate",
    "SELECT STRING_AGG(Name) FROM People": "wrong number",
    "SELECT STRING_AGG(DISTINCT Name, ',') FROM People": "wrong number|does not support",
    "SELECT STRING_AGG(Name, ',') OVER () FROM People": "with OVER",
    "SELECT @limit": "@limit is not declared",
    "SET @limit = 1; SELECT 1": "@limit is not declared",
    "SET DATEFIRST 1; SELECT 1": "single query that reads",
    "DECLARE @a int, @A int; SELECT 1": "declared twice",
    "DECLARE @a int = 1": "single query that reads",
    "DECLARE @t TABLE (a int); SELECT 1": "declare a scalar",
    "DECLARE @a int = CHECKSUM(NEWID()); SELECT @a": "NEWID",
    "DECLARE @a int; SELECT @a = Id FROM People": "does not support",
    "DECLARE @a int = 1 " + "SET @a = @a + @a " * 30 + "SELECT @a": "10,000 terms",
}


@pytest.mark.parametrize("sql", ERRORS, ids=lambda sql: sql[:40])
def test_errors(run_query, sql):
    with pytest.raises(dmxlite.Error, match=ERRORS[sql]):
        run_query(sql)


def test_duckdb_dialect_runs_as_written_but_only_reads_its_tables(con, directory):
    con.execute("CREATE DATA SOURCE db FROM @path WITH DIALECT = 'duckdb'", {"path": str(directory)})
    query = "SELECT * FROM OPENQUERY(db, @sql)"
    sql = "WITH a AS (FROM people) SELECT [1, 2][1], 7 / 2, 2 ^ 3, log(100), count(*) "
    sql += "FROM a JOIN dbo.People b ON a.Name = b.Name"
    assert fetch_rows(con, query, {"sql": sql}) == [(1, 3.5, 8, 2, 4)]
    for sql, message in {
        f"COPY people TO '{directory}/copy.csv'": "single query",
        "INSTALL httpfs": "single query",
        f"FROM read_text('{directory}/People.csv')": "disabled",
        "SELECT st_point(1, 2)": "spatial",
    }.items():
        with pytest.raises(dmxlite.Error, match=message):
            con.execute(query, {"sql": sql})
    assert not (directory / "copy.csv").exists()


def test_a_scan_keeps_the_order_of_the_file(con, tmp_path):
    ids = [index * 7919 % 200_003 for index in range(200_003)]
    (tmp_path / "t.csv").write_text("Id\n" + "\n".join(map(str, ids)))
    con.add_source("db", tmp_path)
    actual = con.execute("SELECT * FROM OPENQUERY(db, 'SELECT Id FROM t WHERE Id >= 0')").to_arrow()
    assert actual["Id"].to_pylist() == ids


def test_declared_types_reach_the_file_behind_a_query(con, tmp_path):
    (tmp_path / "t.csv").write_text("Code,Age,Kept\n1.10,4,y\n1.1,?,n\n1.1,5,y\n")
    con.add_source("db", tmp_path)
    con.execute(
        "CREATE MINING STRUCTURE s (Code TEXT KEY, Age LONG CONTINUOUS);"
        "INSERT INTO MINING STRUCTURE s (Code, Age) OPENQUERY(db, 'SELECT Code, Age FROM t WHERE Kept = ''y''')"
    )
    assert fetch_rows(con, "SELECT * FROM MINING STRUCTURE s.CASES") == [("1.10", 4), ("1.1", 5)]


def test_a_parse_error_late_in_a_file_keeps_its_message(con, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "x,y\n" * 100_000 + "x\n")
    con.add_source("db", tmp_path)
    with pytest.raises(dmxlite.DataError, match="'t.csv', line 100,002: 'x' has 1 cell"):
        con.execute("SELECT * FROM OPENQUERY(db, 'SELECT MAX(a) FROM t')")
