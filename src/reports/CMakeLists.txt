foreach(kind html css js)
  file(READ page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${kind})
endforeach()
configure_file(page/files.cpp.in page_files.cpp @ONLY)

ommat_module(reports USES base journal media policy resize)
target_sources(ommat_reports PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
