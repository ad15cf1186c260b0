dagmill_add_tests(graph graph_test.cpp reference_test.cpp generate_test.cpp
  LINK dagmill_graph dagmill_reference dagmill_generate)
