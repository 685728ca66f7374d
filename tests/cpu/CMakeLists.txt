find_package(hwy REQUIRED)
headway_test(cpu headway_cpu hwy::hwy)
target_sources(cpu_test PRIVATE ../ops/attention_cases.cpp ../ops/product_cases.cpp ../ops/sequence_cases.cpp
               ../ops/random_operands.cpp ../ops/memory.cpp ../ops/rig.cpp ../ops/schedule.cpp)
