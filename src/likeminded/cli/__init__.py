"""The command line. Each command imports the library only when it runs, which keeps `--help` quick."""
