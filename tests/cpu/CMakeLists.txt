find_package(hwy REQUIRED)
headway_test(cpu headway_cpu hwy::hwy)
target_sources(cpu_test PRIVATE ../ops/cases.cpp ../ops/memory.cpp ../ops/rig.cpp ../ops/schedule.cpp)
