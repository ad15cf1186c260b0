dagmill_add_part(graph
  builder.cpp)
