headway_layer(chat PUBLIC headway_engine headway_gguf headway_text PRIVATE xgrammar)
