find_package(Eigen3 REQUIRED NO_MODULE)

ommat_module(policy USES base)
target_link_libraries(ommat_policy PRIVATE Eigen3::Eigen)
