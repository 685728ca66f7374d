headway_layer(os PUBLIC headway_base)
