// The commands that write a model out: as its two files, or as a picture.

#include "dagmill/generate.hpp"
#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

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
  save_as(load_one(protect_sources({output.architecture, output.checkpoint}, command.model)),
          output);
  return true;
}

bool execute(const GenerateCommand& command) {
  save_as(generate(command.name, command.seed), command.output);
  return true;
}

bool execute(const DrawCommand& command) {
  draw(load_one(protect_sources({command.output}, command.model)), command.output, command.options);
  return true;
}

}  // namespace dagmill::cli
