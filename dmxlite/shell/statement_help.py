"""The summary and the example that `.help` shows for each statement."""

STATEMENTS = {
    "CREATE MINING MODEL": (
        "Define a model, or infer its columns from a source and train it at once.",
        """\
CREATE MINING MODEL Buyers (
    CustomerId LONG KEY,
    Age        LONG CONTINUOUS,
    Commute    TEXT DISCRETE,
    BikeBuyer  TEXT DISCRETE PREDICT
) USING Microsoft_Decision_Trees (MINIMUM_SUPPORT = 20);

CREATE MINING MODEL Quick PREDICT BikeBuyer FROM 'customers.csv'
USING AUTO WITH HOLDOUT (30 PERCENT);

CREATE MINING MODEL Offers PREDICT Product PER OrderId FROM 'order_lines.csv';""",
    ),
    "CREATE MINING STRUCTURE": (
        "Define columns and a holdout that several models share.",
        """\
CREATE MINING STRUCTURE Shop (
    CustomerId LONG KEY, Commute TEXT DISCRETE, BikeBuyer TEXT DISCRETE
) WITH HOLDOUT (30 PERCENT);""",
    ),
    "ALTER MINING STRUCTURE": (
        "Add a model to a structure.",
        """\
ALTER MINING STRUCTURE Shop
ADD MINING MODEL Bayes (CustomerId, Commute, BikeBuyer PREDICT)
USING Microsoft_Naive_Bayes;""",
    ),
    "TRANSFORM": (
        "Derive columns, which the model then computes for every source.",
        """\
CREATE MINING MODEL Derived PREDICT BikeBuyer FROM 'customers.csv'
TRANSFORM (Age / 10 AS Decades) USING Microsoft_Decision_Trees;""",
    ),
    "CLONE": ("Make an independent copy of a model.", "CREATE OR REPLACE MINING MODEL Previous CLONE Quick;"),
    "ALTER MINING MODEL": (
        "Change parameters. A trained model is trained again.",
        "ALTER MINING MODEL Derived SET (MINIMUM_SUPPORT = 30);",
    ),
    "CREATE VIEW": (
        "Name a query, which the catalog stores. A SESSION view is not stored.",
        "CREATE VIEW Seniors AS SELECT * FROM 'customers.csv' WHERE Age >= 65;",
    ),
    "CREATE TEMP TABLE": (
        "Keep the rows of a query in memory until the connection closes.",
        "CREATE TEMP TABLE Ages AS SELECT DISTINCT Age FROM 'customers.csv';",
    ),
    "CREATE DATA SOURCE": (
        "Name a file, a directory or a database for OPENQUERY.",
        "CREATE DATA SOURCE Files FROM 'data/';",
    ),
    "INSERT INTO": (
        "Train a model, or all the models of a structure. OR REPLACE trains again.",
        """\
INSERT INTO Buyers FROM 'customers.csv';

INSERT OR REPLACE INTO Bayes (CustomerId, SKIP, Commute, BikeBuyer)
OPENQUERY(Files, 'SELECT CustomerId, Age, Commute, BikeBuyer FROM customers');""",
    ),
    "SHAPE": (
        "Join a source to the rows of its nested tables.",
        """\
INSERT INTO Baskets FROM
SHAPE {'orders.csv'}
APPEND ({'order_lines.csv'} RELATE OrderId TO OrderId) AS Items;""",
    ),
    "SELECT": (
        "Read a model's content or cases, a schema rowset, or a source.",
        """\
SELECT FLATTENED NODE_CAPTION, (SELECT * FROM NODE_DISTRIBUTION) AS d
FROM Buyers.CONTENT WHERE NODE_TYPE = 4;

SELECT TOP 5 * FROM Shop.CASES;
SELECT MODEL_NAME FROM $SYSTEM.DMSCHEMA_MINING_MODELS;
SELECT TOP 5 * FROM 'customers.csv';""",
    ),
    "PREDICTION JOIN": (
        "Predict for each row of a source. NATURAL matches columns by name.",
        """\
SELECT t.ProspectId, BikeBuyer, PredictProbability(BikeBuyer)
FROM Buyers NATURAL PREDICTION JOIN 'prospects.csv' AS t;

SELECT PredictHistogram(BikeBuyer)
FROM Buyers PREDICTION JOIN (SELECT 40 AS Years) AS t ON Age = t.Years;""",
    ),
    "JOIN": (
        "Combine rowsets: INNER, LEFT, RIGHT, FULL or CROSS.",
        """\
SELECT c.NODE_CAPTION, p.NODE_CAPTION AS Parent
FROM Buyers.CONTENT AS c LEFT JOIN Buyers.CONTENT AS p
ON c.PARENT_UNIQUE_NAME = p.NODE_UNIQUE_NAME;""",
    ),
    "OVER": (
        "Window functions: ROW_NUMBER, RANK, NTILE, LAG, LEAD, aggregates and more.",
        """\
SELECT t.ProspectId, PredictProbability(BikeBuyer, 'Yes') AS Score,
    NTILE(10) OVER (ORDER BY Score DESC) AS Decile
FROM Buyers NATURAL PREDICTION JOIN 'prospects.csv' AS t;""",
    ),
    "WITH": (
        "Name a query within a statement. With RECURSIVE, it may read itself.",
        """\
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 5)
SELECT * FROM r;""",
    ),
    "UNION": (
        "Combine queries, as do INTERSECT and EXCEPT. ALL keeps duplicates.",
        "SELECT Age FROM 'customers.csv' UNION SELECT Age FROM 'prospects.csv';",
    ),
    "EXPLAIN": (
        "Show the plan of a statement. EXPLAIN ANALYZE also runs the statement.",
        "EXPLAIN SELECT NODE_CAPTION FROM Buyers.CONTENT WHERE NODE_TYPE = 4;",
    ),
    "SELECT INTO": (
        "Make a model with another's columns and a different algorithm. OR REPLACE may precede INTO.",
        "SELECT * INTO Network USING Microsoft_Neural_Network FROM Buyers;",
    ),
    "CALL": ("Run a procedure; .help procedures lists them.", "CALL Evaluate(Quick);"),
    "SUMMARIZE": (
        "Profile a source: a row per column, with its type, counts, range, mean and quartiles.",
        "SUMMARIZE 'customers.csv';",
    ),
    "COPY": (
        "Save a result as Parquet, CSV, TSV, JSON, JSON Lines or xlsx, or WITH TABLE = 'name' in a database.",
        "COPY (SELECT FLATTENED * FROM Buyers.CONTENT) TO 'content.csv';",
    ),
    "UPDATE": (
        "Change the caption of a node.",
        "UPDATE Buyers.CONTENT SET NODE_CAPTION = 'Everyone' WHERE NODE_TYPE = 2;",
    ),
    "EXPORT": (
        "Write a model as a backup, or by file extension as PMML, SQL or a web page.",
        "EXPORT MINING MODEL Buyers TO 'buyers.dmdb';\nEXPORT MINING MODEL Buyers TO 'buyers.html';\n"
        "EXPORT MINING MODEL Buyers TO 'buyers.sql' WITH DIALECT = 'postgres';",
    ),
    "IMPORT": (
        "Load a backup, or the definitions of an SSAS project. AS renames a backup's model.",
        "IMPORT FROM 'buyers.dmdb';",
    ),
    "RENAME": ("Rename a model or a structure.", "RENAME MINING MODEL Quick TO Tree;"),
    "DELETE": (
        "Clear the trained content of a model, or the cases of a structure.",
        "DELETE FROM Buyers;\nDELETE FROM MINING STRUCTURE Shop.CASES;",
    ),
    "DROP": (
        "Remove a model, a data source, a view, a temporary table, or a structure with its models.",
        "DROP MINING MODEL IF EXISTS Buyers;\nDROP MINING STRUCTURE Shop;\nDROP DATA SOURCE Files;\n"
        "DROP VIEW Seniors;\nDROP TABLE Ages;",
    ),
}
