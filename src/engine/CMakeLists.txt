headway_layer(engine PUBLIC headway_models PRIVATE headway_cpu headway_cuda)
