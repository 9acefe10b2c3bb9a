from dist_dignn.cli import main

main()
