from warpsight.cli.main import run

run()
