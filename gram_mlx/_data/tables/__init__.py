"""What a table holds: typed cells, the role of each column, and a row as one vector."""
