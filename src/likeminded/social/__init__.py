"""Questions whose answers are people: friend suggestions and look-alike audiences."""
