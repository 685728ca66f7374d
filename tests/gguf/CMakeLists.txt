headway_test(gguf headway_gguf)
