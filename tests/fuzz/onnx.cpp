#include "host/io/onnx/onnx.hpp"

#include "tests/fuzz/fuzz.hpp"

void fuzz(std::string_view bytes) { dagmill::io::read_onnx(bytes, std::nullopt); }
