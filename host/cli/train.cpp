#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <csignal>

#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

namespace fs = std::filesystem;

// While it lives, Ctrl-C and SIGTERM are noted instead of ending the process.
class Interruption {
 public:
  struct Noticed {};

  Interruption() : old_interrupt_(catch_signal(SIGINT)), old_terminate_(catch_signal(SIGTERM)) {}
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    std::signal(SIGINT, old_interrupt_);
    std::signal(SIGTERM, old_terminate_);
  }

  static void poll() {
    if (noted_ != 0) throw Noticed();
  }
  /// Ends the process as the signal would have, so that a calling script stops too.
  static void pass_on() {
    const int signal = noted_.exchange(0);
    if (signal != 0 && std::signal(signal, SIG_DFL) != SIG_ERR) std::raise(signal);
  }

 private:
  using Handler = void (*)(int);

  static Handler catch_signal(int signal) {
    const Handler old = std::signal(signal, [](int caught) { noted_ = caught; });
    if (old == SIG_IGN) std::signal(signal, old);
    return old;
  }

  static inline std::atomic<int> noted_{0};
  Handler old_interrupt_;
  Handler old_terminate_;
};

// Hours of training must not end in a name that cannot be written.
void check_output(const fs::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  if (extension != ".safetensors" && extension != ".json" && extension != ".npy") {
    throw InputError(path.string() + ": a checkpoint's name ends in .safetensors, .json or .npy.");
  }
  const fs::path folder = fs::absolute(path).parent_path();
  if (fs::is_directory(path) || !fs::is_directory(folder) || access(folder.c_str(), W_OK) != 0) {
    throw FileError(path.string() +
                    ": cannot write: it is a folder, or its folder is missing or read-only.");
  }
}

// One column is a class index for a model with several outputs. A pipe cannot be looked at first.
bool holds_class_indices(const RowFile& targets, const Model& model) {
  if (model.output_count() < 2 || !fs::is_regular_file(targets.path)) return false;
  ReadOptions quiet = targets.options;
  quiet.notice = {};
  try {
    return RowReader(targets.path, {}, quiet).columns() == 1;
  } catch (const InputError&) {
    return false;  // It is read again, against the outputs' names.
  }
}

template <typename T>
void train(const TrainCommand& command, const Model& model) {
  ReadOptions read_options = command.input.options;
  read_options.threads = threads_of(command.options);
  const Matrix<T> inputs =
      read_rows<T>(command.input.path, input_schema(model.architecture()), read_options);

  const RowFile target_file{command.targets,
                            {.separator = read_options.separator,
                             .decimal = read_options.decimal,
                             .threads = read_options.threads,
                             .notice = notify}};
  const bool by_index = holds_class_indices(target_file, model);
  FitOptions fit_options = command.fit;
  fit_options.loss = command.loss.value_or(by_index ? Loss::cross_entropy : Loss::mse);
  const bool is_any_width =
      fit_options.loss != Loss::mse && (by_index || !fs::is_regular_file(command.targets));
  const Matrix<T> targets = read_rows<T>(
      command.targets, is_any_width ? RowSchema{} : output_schema(model.architecture()),
      target_file.options);
  if (targets.rows() != inputs.rows()) {
    throw InputError(fmt::format("{}: there are {} targets, but {} has {} rows.",
                                 command.targets.string(), targets.rows(),
                                 command.input.path.string(), inputs.rows()));
  }

  std::optional<ProgressBar> bar;
  fit_options.progress = [&](const FitProgress& progress) {
    bar->update(static_cast<double>(progress.rows) / static_cast<double>(inputs.rows()),
                fmt::format("epoch {}/{}, loss {:.6g}", progress.epoch + 1, fit_options.epochs,
                            progress.loss));
  };
  Trainer trainer(model, fit_options, command.options);
  if (!model.has_checkpoint()) {
    notify("the model has no weights, so training starts from seeded ones.");
  }

  const Interruption interruption;
  std::size_t finished = 0;
  try {
    while (finished < fit_options.epochs) {
      bar.emplace();
      const double loss = trainer.run_epoch(inputs, targets, {.poll = Interruption::poll});
      bar.reset();
      ++finished;
      notify(fmt::format("epoch {}/{}: {} {:.6g}", finished, fit_options.epochs,
                         to_string(fit_options.loss), loss));
    }
  } catch (const Interruption::Noticed&) {
    bar.reset();
    notify(finished == 0
               ? "interrupted in the first epoch. Nothing was written."
               : fmt::format("interrupted. Saving the weights after epoch {}.", finished));
  } catch (const DivergenceError& error) {
    throw DivergenceError(std::string(error.what()) + ". Nothing was written.");
  }
  if (finished > 0) save(trainer.model().checkpoint(), command.output);
  Interruption::pass_on();
}

}  // namespace

bool execute(const TrainCommand& command) {
  const ModelFile file =
      protect_sources({command.output}, command.model, {command.input.path, command.targets});
  check_output(command.output);
  Model model = load_one(file);
  if (command.keep_zeros) model = with_keep_zeros(model, *command.keep_zeros);
  if (command.options.precision.value_or(model.architecture().description().precision) ==
      Precision::float32) {
    train<float>(command, model);
  } else {
    train<double>(command, model);
  }
  return true;
}

}  // namespace dagmill::cli
