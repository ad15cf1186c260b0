dagmill_add_part(layers
  layers.cpp
  products.cpp
  reductions.cpp
  tensor_builder.cpp)
