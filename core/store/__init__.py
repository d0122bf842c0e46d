"""The crawl folder: immutable Parquet files, made live by small manifests."""
