find_package(spdlog REQUIRED)
headway_layer(base PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog_header_only)
