from skipctl.cli import main

main()
