add_executable(kernel_rates kernel_rates.cpp)
target_link_libraries(kernel_rates PRIVATE ommat_kernels)

add_executable(measure_process measure_process.cpp)
target_link_libraries(measure_process PRIVATE fmt::fmt)

add_executable(divergence divergence.cpp)
target_link_libraries(divergence PRIVATE ommat_engine)
add_dependencies(tests divergence)

add_custom_target(benchmarks DEPENDS divergence kernel_rates measure_process)
