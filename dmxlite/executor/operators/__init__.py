"""The physical operators, which execute the nodes of a query plan over batches of rows."""
