headway_test(text headway_text)

add_executable(text_driver driver/main.cpp)
target_compile_options(text_driver PRIVATE -O1)
target_link_libraries(text_driver PRIVATE headway_text)
