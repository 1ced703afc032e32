from gdrwatch.cli.main import main

main()
