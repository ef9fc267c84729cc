from wfsl_ext.cli.main import main

main()
