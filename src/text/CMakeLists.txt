find_package(nlohmann_json REQUIRED)
find_package(PCRE2 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(utf8proc REQUIRED)
headway_layer(text PUBLIC headway_base nlohmann_json::nlohmann_json PRIVATE PCRE2::8BIT utf8proc::utf8proc)
