pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

ommat_room(engine USES admission base kernels models policy)
target_link_libraries(ommat_engine PRIVATE PkgConfig::utf8proc)
