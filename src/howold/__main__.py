from howold.cli import main

main()
