find_package(hwy REQUIRED)

ommat_module(simd)
target_link_libraries(ommat_simd INTERFACE hwy::hwy)

# Three widths of vector on x86: AVX-512, AVX2 and the baseline. Arm has only its baseline, NEON. VNNI, AMX and Arm's dot
# products are chosen within those, by kernels/kernel_set.h. Kernels need vectors whose size is known when compiling.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_definitions(ommat_simd INTERFACE HWY_COMPILE_ONLY_STATIC)
endif()
target_compile_definitions(ommat_simd INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_AVX10_2|HWY_AVX3_SPR|HWY_AVX3_ZEN4|HWY_AVX3_DL|HWY_SSE4|HWY_SSSE3|HWY_ALL_SVE|HWY_RVV)")

function(ommat_vectorise module)
  # A file that includes itself once for each width cannot be batched with others.
  file(GLOB sources *.cpp)
  foreach(source IN LISTS sources)
    file(STRINGS "${source}" includes_itself REGEX "<hwy/foreach_target.h>")
    if(includes_itself)
      set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  if(NOT OMMAT_SANITIZE)
    target_compile_options(ommat_${module} PRIVATE -O3 -fno-math-errno)
  endif()
endfunction()
