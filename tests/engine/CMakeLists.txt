ommat_test(engine scheduler_test.cpp)
