pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

ommat_module(engine USES admission base chat kernels media models policy resize text)
target_link_libraries(ommat_engine PRIVATE PkgConfig::utf8proc)
