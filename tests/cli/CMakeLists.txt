headway_test(cli headway_cli)
