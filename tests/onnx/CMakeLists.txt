dagmill_require(protozero)

dagmill_add_tests(onnx import_test.cpp cases_test.cpp LINK dagmill deps::protozero)

# The cases beside the checkout are a test of their own, so that CTest lists it if it is skipped.
add_test(NAME onnx_shared COMMAND onnx_tests --gtest_filter=Shared/*)
set_tests_properties(onnx_shared PROPERTIES SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
set_tests_properties(onnx PROPERTIES ENVIRONMENT "GTEST_FILTER=-Shared/*")
