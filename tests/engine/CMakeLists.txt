ommat_test(engine backend_test.cpp scheduler_test.cpp)
