"""Fuzz targets for the parsers: see docs/fuzzing.md."""
