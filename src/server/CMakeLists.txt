# Only the header: httplib's own target would bring in TLS and compression.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

headway_layer(server PUBLIC headway_chat)
target_include_directories(headway_server SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
target_compile_definitions(headway_server PUBLIC HEADWAY_VERSION="${PROJECT_VERSION}" PRIVATE CPPHTTPLIB_LISTEN_BACKLOG=512)
