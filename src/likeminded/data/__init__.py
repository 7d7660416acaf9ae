"""The data as models see it: clean tables, id-coded evidence, and a row of matrices for each user."""
