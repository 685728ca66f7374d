headway_test(tables headway_tables)
target_link_options(tables_test PRIVATE LINKER:--wrap=madvise)
