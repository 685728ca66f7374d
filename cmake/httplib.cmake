# Only the header: httplib's own target would bring in compression. Its classes change with these definitions, so every
# layer that includes it must have the same ones.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
find_package(OpenSSL 3 REQUIRED)

add_library(headway_httplib INTERFACE)
target_include_directories(headway_httplib SYSTEM INTERFACE ${HTTPLIB_INCLUDE_DIR})
target_compile_definitions(headway_httplib INTERFACE CPPHTTPLIB_OPENSSL_SUPPORT CPPHTTPLIB_LISTEN_BACKLOG=512)
target_link_libraries(headway_httplib INTERFACE OpenSSL::SSL OpenSSL::Crypto)
