"""A log that holds no user data."""

import logging
import traceback


class Discreet(logging.Formatter):
    """Of an exception, its type and where it passed. Its message may quote an id, so it is left out."""

    def format(self, record: logging.LogRecord) -> str:
        # Another library's arguments and later lines may quote a request too.
        ours = record.name.startswith("likeminded")
        text = record.getMessage() if ours else str(record.msg).partition("\n")[0]
        lines = [f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {text}"]
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            lines += [f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
            lines.append(f"  {type(error).__name__}")
        return "\n".join(lines)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Discreet())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("likeminded").setLevel(logging.INFO)
