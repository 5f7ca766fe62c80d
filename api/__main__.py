from eqsmith.cli import main

main()
