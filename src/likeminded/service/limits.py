"""The most that one request may ask for, and that clients may hold."""

K = 1_000
BATCH = 1_000  # Users or pairs.
ROWS = 100_000  # Users times k.
LIST = 10_000  # Ids in a list of items, or in one of a person's lists.
SEEDS = 100_000  # Also for those excluded from an audience.
AUDIENCE = 200_000
ID_LENGTH = 1_000
BODY_BYTES = 1_000_000
LOOKALIKE_BODY_BYTES = 10_000_000
WAITING = 1_000  # Requests in one queue.
HEADER_BYTES = 64_000  # Buffered of an unfinished request line with its headers, or of a trailer.
CONNECTIONS = 10_000
CLIENT_SECONDS = 20  # For a client to finish a request or take a reply, or else to move `PROGRESS_BYTES`.
PROGRESS_BYTES = 100_000
