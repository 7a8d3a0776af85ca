ommat_test(base base_test.cpp)
