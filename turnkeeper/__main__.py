from turnkeeper.cli import main

main()
