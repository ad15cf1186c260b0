#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

namespace fs = std::filesystem;

// While it lives, the signals by which a user, a terminal or a scheduler ends a job are noted
// instead of ending the process.
class Interruption {
 public:
  struct Noticed {};

  Interruption() { std::ranges::transform(kSignals, old_handlers_.begin(), catch_signal); }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], old_handlers_[i]);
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
  static constexpr std::array kSignals = {SIGINT,  SIGTERM, SIGHUP, SIGUSR1,
                                          SIGUSR2, SIGALRM, SIGXCPU};

  static Handler catch_signal(int signal) {
    const Handler old = std::signal(signal, [](int caught) { noted_ = caught; });
    if (old == SIG_IGN) std::signal(signal, old);
    return old;
  }

  static inline std::atomic<int> noted_{0};
  std::array<Handler, kSignals.size()> old_handlers_{};
};

// --input-header is about INPUT. It holds for the targets too if that gives each row one.
template <typename T>
std::optional<bool> header_of_targets(const TrainCommand& command, const RowSchema& schema,
                                      ReadOptions options, std::size_t rows) {
  options.header = command.input.options.header;
  if (!options.header || !fs::is_regular_file(command.targets)) return std::nullopt;
  options.notice = {};
  try {
    if (read_rows<T>(command.targets, schema, options).rows() == rows) return options.header;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): they are read again without it.
  }
  return std::nullopt;
}

template <typename T>
Matrix<T> read_targets(const TrainCommand& command, const Model& model, std::size_t rows) {
  const RowSchema schema =
      (command.loss == Loss::mse ? output_schema : class_schema)(model.architecture());
  ReadOptions options{.separator = command.input.options.separator,
                      .decimal = command.input.options.decimal,
                      .threads = threads_of(command.options),
                      .notice = notify};
  options.header = header_of_targets<T>(command, schema, options, rows);
  Matrix<T> targets = read_rows<T>(command.targets, schema, options);
  if (targets.rows() != rows) {
    throw InputError(fmt::format("{}: there are {} targets, but {} has {} rows.",
                                 command.targets.string(), targets.rows(),
                                 command.input.path.string(), rows));
  }
  return targets;
}

// The output was writable when training began, but its folder may have gone or filled up since.
void save_or_rescue(const Checkpoint& checkpoint, const fs::path& output) {
  try {
    save(checkpoint, output);
  } catch (const Error&) {
    std::error_code ignored;
    std::string folder = fs::temp_directory_path(ignored) / "dagmill-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) throw;
    const fs::path rescue = fs::path(folder) / "rescued.safetensors";
    try {
      save(checkpoint, rescue);
      notify("the trained weights are in " + rescue.string() + " instead.");
    } catch (const Error&) {
      fs::remove(folder, ignored);
    }
    throw;
  }
}

template <typename T>
void train(const TrainCommand& command, const Model& model) {
  ReadOptions read_options = command.input.options;
  read_options.threads = threads_of(command.options);
  const Matrix<T> inputs =
      read_rows<T>(command.input.path, input_schema(model.architecture()), read_options);

  const Matrix<T> targets = read_targets<T>(command, model, inputs.rows());

  // One column is a class index for a model with several outputs.
  const bool has_classes =
      model.architecture().description().classes || targets.columns() < model.output_count();
  FitOptions fit_options = command.fit;
  fit_options.loss = command.loss.value_or(has_classes ? Loss::cross_entropy : Loss::mse);

  std::optional<ProgressBar> bar;
  fit_options.progress = [&](const FitProgress& progress) {
    bar->update(static_cast<double>(progress.rows) / static_cast<double>(inputs.rows()),
                fmt::format("epoch {}/{}, loss {:.6g}", progress.epoch + 1, fit_options.epochs,
                            progress.loss));
  };
  Trainer trainer(model, fit_options, command.options);
  rehearse_save(trainer.model().checkpoint(), command.output);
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
  if (finished > 0) save_or_rescue(trainer.model().checkpoint(), command.output);
  Interruption::pass_on();
}

}  // namespace

bool execute(const TrainCommand& command) {
  std::signal(SIGPIPE, SIG_IGN);  // A log that nobody reads is no reason to stop.
  const ModelFile file =
      protect_sources({command.output}, command.model, {command.input.path, command.targets});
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
