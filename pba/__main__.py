from pba.cli.main import run

run()
