"""Arrow to encoded attributes. Only this package knows about text, NULLs, buckets and nested keys.

source batches -> coerce_batch -> StoredCases -> (codecs) EncodedBatch -> (Encoder) Block -> TrainingCases
"""
