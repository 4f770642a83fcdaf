"""Readers of the files that people have: picture folders, tables and arrays."""
