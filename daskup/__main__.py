from daskup.cli import main

main(prog_name="daskup")
