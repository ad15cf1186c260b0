dagmill_add_tests(runtime race_test.cpp)
