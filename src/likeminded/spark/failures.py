"""What goes wrong with Spark itself."""

from likeminded.errors import LikeMindedError

NO_EXTRA = 'Spark support is not installed. In a clone of likeminded, run: pip install ".[spark]"'
NO_JAVA = (
    "Spark needs Java 17 or later. Install it, as with `apt install openjdk-17-jre-headless` or "
    "`brew install openjdk@17`, and put it on PATH or name its folder in JAVA_HOME"
)


class SparkError(LikeMindedError):
    """Spark is not installed, did not start, or gave up on a job."""
