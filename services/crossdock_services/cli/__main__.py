from crossdock_services.cli.main import main

main()
