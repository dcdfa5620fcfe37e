"""Files, tables, video decoding, downloads and the cache."""
