pkg_check_modules(job_files REQUIRED IMPORTED_TARGET arrow parquet sqlite3)

set(uses base kernels media policy storage)
if(TARGET ommat_datasets)
  list(APPEND uses datasets)
endif()
ommat_room(jobs USES ${uses})
target_link_libraries(ommat_jobs PRIVATE PkgConfig::job_files)
include(report_page/embed.cmake OPTIONAL)
