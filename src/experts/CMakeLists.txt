headway_layer(experts PUBLIC headway_cpu)
