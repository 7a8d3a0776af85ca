pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)

ommat_module(journal USES base policy storage)
target_link_libraries(ommat_journal PRIVATE PkgConfig::sqlite)
