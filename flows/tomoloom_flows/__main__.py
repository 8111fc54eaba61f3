from tomoloom_flows.cli import main

main()
