"""Tables that are not plain files: those of databases, and Delta tables. Libraries do the reading."""
