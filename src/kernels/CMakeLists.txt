find_package(hwy REQUIRED)

ommat_room(kernels USES base)
target_link_libraries(ommat_kernels PRIVATE hwy::hwy)
set_property(TARGET ommat_kernels PROPERTY UNITY_BUILD OFF)  # each file includes itself, once for each width

# Three widths of vector: AVX-512, AVX2 and the baseline. VNNI and AMX are chosen within those, by kernel_set.h.
# Kernels need vectors whose size is known when compiling.
target_compile_definitions(ommat_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_AVX10_2|HWY_AVX3_SPR|HWY_AVX3_ZEN4|HWY_AVX3_DL|HWY_SSE4|HWY_SSSE3|HWY_ALL_SVE|HWY_RVV)")
if(NOT OMMAT_SANITIZE)
  target_compile_options(ommat_kernels PRIVATE -O3 -fno-math-errno)
endif()
