dagmill_add_part(generate
  random_dag.cpp
  workloads.cpp)
