find_package(utf8proc REQUIRED)
headway_layer(chat PUBLIC headway_engine headway_gguf headway_text PRIVATE utf8proc::utf8proc)
