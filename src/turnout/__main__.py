from turnout.cli import main

main(prog_name="turnout")
