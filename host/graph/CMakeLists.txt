dagmill_add_part(graph
  architecture.cpp
  builder.cpp
  checkpoint.cpp
  classes.cpp
  expression.cpp
  function.cpp
  model.cpp)
