dagmill_add_tests(io columns_test.cpp csv_test.cpp file_test.cpp rows_test.cpp)
