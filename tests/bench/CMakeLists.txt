headway_test(bench headway_bench)
