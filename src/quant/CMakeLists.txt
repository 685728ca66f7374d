headway_layer(quant PUBLIC headway_base)
