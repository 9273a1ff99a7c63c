"""The benchmark behind `make bench`: python3 -m bench.compare --help."""
