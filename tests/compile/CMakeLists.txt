dagmill_add_tests(compile forms_test.cpp passes_test.cpp stage_cases_test.cpp stages_test.cpp
  LINK dagmill)
