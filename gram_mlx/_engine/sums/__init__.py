"""The exact integer sums of the rows learned, and the ledger of those rows."""
