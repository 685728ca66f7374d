add_executable(logits logits.cpp)
target_link_libraries(logits PRIVATE headway_engine headway_cuda)
target_include_directories(logits PRIVATE ${PROJECT_SOURCE_DIR}/tests)
