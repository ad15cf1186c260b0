dagmill_add_tests(layers layers_test.cpp tensor_test.cpp unroll_test.cpp)
