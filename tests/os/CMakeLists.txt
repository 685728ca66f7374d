headway_test(os headway_os)
