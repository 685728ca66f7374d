headway_layer(synth PUBLIC headway_gguf PRIVATE headway_models headway_text)
