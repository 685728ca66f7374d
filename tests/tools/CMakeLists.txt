add_executable(logits logits.cpp)
target_link_libraries(logits PRIVATE headway_engine headway_cuda)
