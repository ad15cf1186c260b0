dagmill_add_part(reference
  reference.cpp
  verify.cpp)
