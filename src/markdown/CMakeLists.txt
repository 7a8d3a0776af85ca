ommat_module(markdown USES base media)
target_link_libraries(ommat_markdown PRIVATE PkgConfig::utf8proc)
