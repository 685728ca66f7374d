headway_test(quant headway_quant)
