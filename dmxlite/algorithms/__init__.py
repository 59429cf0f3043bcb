"""The algorithms, and what they share.

`Microsoft_Naive_Bayes` lives in the package `naive_bayes`, which names its declaration
`ALGORITHM`. Nothing else lists the algorithms; `base.py` says what one must provide.
"""
