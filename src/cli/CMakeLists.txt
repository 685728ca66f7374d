find_package(CLI11 REQUIRED)
find_package(indicators REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
headway_layer(cli SOURCES ${sources} PUBLIC headway_server headway_bench headway_hub headway_synth
              PRIVATE headway_cuda CLI11::CLI11 indicators::indicators)

# CLI11 is slow to optimise, and runs once. Never -O0: the linker takes the whole program's std::string from here.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(headway main.cpp)
target_link_libraries(headway PRIVATE headway_cli)
