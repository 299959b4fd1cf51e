from daskup.infra import main

main()
