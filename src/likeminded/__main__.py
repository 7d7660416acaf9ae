from likeminded.cli.main import run

run()
