"""Tables in: reading, checking, cutting at a time, and turning into arrays."""
