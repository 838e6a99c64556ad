"""Users' own tables: CSV, TSV and Parquet files of nodes, edges, features and labels."""
