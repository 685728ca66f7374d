find_package(nlohmann_json REQUIRED)
headway_layer(hub PUBLIC headway_gguf PRIVATE headway_httplib nlohmann_json::nlohmann_json)

# The time of a download is in the kernel and in OpenSSL.
target_compile_options(headway_hub PRIVATE -O1)
