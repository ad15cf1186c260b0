dagmill_add_tests(compile passes_test.cpp LINK dagmill)
