from icuflow.cli import main

main()
