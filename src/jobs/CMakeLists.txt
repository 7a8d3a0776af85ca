pkg_check_modules(job_files REQUIRED IMPORTED_TARGET arrow parquet sqlite3)

ommat_room(jobs USES base datasets kernels media policy storage)
target_link_libraries(ommat_jobs PRIVATE PkgConfig::job_files)
include(report_page/embed.cmake)
