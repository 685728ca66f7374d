headway_layer(gguf PUBLIC headway_os headway_quant)
