dagmill_require(protozero)

dagmill_add_part(onnx
  batch.cpp
  call.cpp
  live_part.cpp
  onnx.cpp
  operators/activation.cpp
  operators/arithmetic.cpp
  operators/attention.cpp
  operators/constant.cpp
  operators/image.cpp
  operators/index.cpp
  operators/linear.cpp
  operators/ml.cpp
  operators/movement.cpp
  operators/reduction.cpp
  order.cpp
  proto.cpp
  rows.cpp
  storage.cpp
  translator.cpp)
target_link_libraries(dagmill_onnx PRIVATE deps::protozero)
