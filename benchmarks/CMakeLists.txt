add_custom_target(benchmarks)

# Each source is a program that a benchmark drives.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM program)
  add_executable(${program} "${source}")
  target_link_libraries(${program} PRIVATE ommat_cli)
  add_dependencies(benchmarks ${program})
endforeach()

# It is the parent of the processes whose memory is measured, so it loads no library that it can do without.
set_property(TARGET measure_process PROPERTY LINK_LIBRARIES fmt::fmt)
add_dependencies(tests divergence)
