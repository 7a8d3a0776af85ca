foreach(kind html css js)
  file(READ page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${kind})
endforeach()
configure_file(page/files.cpp.in page_files.cpp @ONLY)

ommat_module(review_page USES admission base journal label media review server sources)
target_sources(ommat_review_page PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
