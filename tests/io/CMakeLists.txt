dagmill_add_tests(io csv_test.cpp file_test.cpp rows_test.cpp)
