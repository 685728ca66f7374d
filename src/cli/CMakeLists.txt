find_package(CLI11 REQUIRED)
find_package(indicators REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
headway_layer(cli SOURCES ${sources} PUBLIC headway_server headway_bench headway_hub headway_synth
              PRIVATE headway_cuda CLI11::CLI11 indicators::indicators)

# CLI11 and the JSON library are slow to optimise, and run once.
set_source_files_properties(command_line.cpp template_choice.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(headway main.cpp)
target_link_libraries(headway PRIVATE headway_cli)
