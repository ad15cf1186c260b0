// The commands that write a model out: as its two files, or as a picture.

#include <utility>

#include "dagmill/generate.hpp"
#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

Model load_source(ModelFile file, const std::vector<std::filesystem::path>& outputs) {
  file.options.to_compile = false;
  return load_one(protect_sources(outputs, std::move(file)));
}

void save_as(const Model& model, const SavedModel& output) {
  if (!output.checkpoint.empty()) return save(model, output.architecture, output.checkpoint);
  save(model.architecture(), output.architecture);
  if (model.has_checkpoint() && model.architecture().parameter_count() > 0) {
    notify(output.architecture.string() + " holds no weights. Save them with --save-checkpoint.");
  }
}

}  // namespace

bool execute(const ConvertCommand& command) {
  const SavedModel& output = command.output;
  Model model = load_source(command.model, {output.architecture, output.checkpoint});
  if (command.unroll) {
    const Architecture scalars = unroll(model.architecture());
    model = model.has_checkpoint() ? Model(scalars, model.checkpoint()) : Model(scalars);
  }
  save_as(model, output);
  return true;
}

bool execute(const GenerateCommand& command) {
  save_as(generate(command.name, command.seed), command.output);
  return true;
}

bool execute(const DrawCommand& command) {
  draw(load_source(command.model, {command.output}), command.output, command.options);
  return true;
}

}  // namespace dagmill::cli
