headway_layer(tables PUBLIC headway_os)
