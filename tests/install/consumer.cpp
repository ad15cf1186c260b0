// Saves, loads and runs a network, which takes every library that dagmill links.

#include <cmath>
#include <cstdio>
#include <dagmill/dagmill.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::string folder = argv[1];
  const dagmill::Model model = dagmill::generate("tiny");
  dagmill::save(model, folder + "/tiny.dagmill", folder + "/tiny.safetensors");
  const dagmill::Evaluator evaluator(
      dagmill::load(folder + "/tiny.dagmill", {.checkpoint = folder + "/tiny.safetensors"}));

  const auto inputs = dagmill::random_rows<float>(100, model.input_count());
  dagmill::Matrix<float> outputs(inputs.rows(), model.output_count());
  dagmill::Matrix<float> expected = outputs;
  evaluator.evaluate(inputs, outputs);
  dagmill::evaluate_reference(model, inputs, expected);

  std::size_t right = 0;
  for (std::size_t i = 0; i < outputs.values().size(); ++i) {
    right += std::abs(outputs.values()[i] - expected.values()[i]) < 1e-4 ? 1 : 0;
  }
  std::printf("%zu of %zu outputs match the reference\n", right, outputs.values().size());
  return right == outputs.values().size() ? 0 : 1;
}
