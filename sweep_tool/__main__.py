from sweep_tool.cli.main import main

main()
