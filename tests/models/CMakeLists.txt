dagmill_add_tests(models
  architecture_test.cpp
  checkpoint_test.cpp
  draw_test.cpp
  evolved_test.cpp
  sparse_test.cpp
  tensor_files_test.cpp)
