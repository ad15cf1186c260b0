dagmill_add_part(layers
  layers.cpp
  linear_map.cpp
  reductions.cpp
  tensor.cpp
  tensor_builder.cpp
  windows.cpp)
