dagmill_add_tests(onnx cases_test.cpp)
