"""Readers of the files that people have: picture folders, tables and arrays."""

#: The values that some options take. They are here so that `--help` need not import NumPy.
CHOICES = {
    "task": ("classes", "tags", "numbers"),
    "decimal": ("point", "comma"),
    "blank_tags": ("none", "skip"),
}
