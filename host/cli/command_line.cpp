#include "host/cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <new>

#include "dagmill/errors.hpp"
#include "dagmill/generate.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/syntax.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

enum ExitStatus : std::uint8_t { kDone, kFailed, kBadUsage };

void declare_model(Syntax& syntax, ModelFile& model) {
  syntax
      .path("MODEL", "",
            "An architecture, an ONNX, neat-python or WANN file, a folder of sparse layers, or a "
            "population (.jsonl)",
            model.path)
      ->required();
  syntax.path("--checkpoint", "FILE",
              "The weights: .safetensors, .json or .npy (a matrix holds one checkpoint a row)",
              model.options.checkpoint);
}

void declare_formats(Syntax& syntax, LoadOptions& options) {
  options.notice = notify;
  syntax.group("A folder of sparse layers");
  syntax.number<double>("--bias", "B", "Add B at every node", options.bias);
  syntax.number<double>("--cap", "C", "Limit every node to C; inf for no limit", options.cap);
  syntax.number<std::size_t>("--layers", "N", "Take only the first N layers", options.layers, 1);
  syntax.group("A WANN file, or a folder of layers that are triples");
  syntax.number<std::size_t>("--inputs", "N", "The number of inputs", options.inputs);
  syntax.number<std::size_t>("--outputs", "M", "The number of outputs", options.outputs, 1);
  syntax.group("A WANN file");
  syntax.number<double>("--shared-weight", "W", "Give every edge the weight W",
                        options.shared_weight);
  syntax.group("An ONNX file");
  syntax.option("--batch-axis", "A|none", "The axis of the inputs that counts rows",
                [&](const std::string& text) {
                  options.batch_axis =
                      text == "none" ? LoadOptions::kNoBatchAxis : Syntax::parse<int>(text);
                });
  syntax
      .option("--dimension", "NAME=N", "The size of a symbolic dimension; may be repeated",
              [&](const std::string& text) {
                const std::size_t equals = text.rfind('=');
                if (equals == std::string::npos) throw InputError("\"" + text + "\" is not NAME=N");
                options.dimensions[text.substr(0, equals)] =
                    Syntax::parse<std::int64_t>(text.substr(equals + 1), 1);
              })
      ->take_all();
}

void declare_dialect(Syntax& syntax, ReadOptions& options) {
  options.notice = notify;
  syntax.group("The input, where its name and content do not tell");
  syntax.choice<RowFormat>("--input-format", "Triples are lines of row, column and value",
                           options.format,
                           {{"csv", RowFormat::csv},
                            {"npy", RowFormat::npy},
                            {"mtx", RowFormat::matrix_market},
                            {"triples", RowFormat::triples}});
  syntax.choice<bool>("--input-header", "Whether the first line is a header", options.header,
                      {{"yes", true}, {"no", false}});
  syntax.choice<char>("--separator", "What parts the cells", options.separator,
                      {{",", ','}, {";", ';'}, {"tab", '\t'}, {"space", ' '}});
  syntax.choice<char>("--decimal", "The decimal mark", options.decimal, {{".", '.'}, {",", ','}});
}

void declare_arithmetic(Syntax& syntax, Options& options) {
  syntax.choice<Precision>("--precision", "By default, the model's own", options.precision,
                           {{"float32", Precision::float32}, {"float64", Precision::float64}});
  syntax.number<int>("--threads", "N",
                     "CPU threads; 0, the default, for all that the process may use",
                     options.threads, 0);
}

void declare_math(Syntax& syntax, Options& options) {
  options.notice = notify;
  syntax.choice<Math>("--math", "Let a GPU's tensor cores round the factors; by default, exact",
                      options.math,
                      {{"exact", Math::exact}, {"bf16x3", Math::bf16x3}, {"fp16", Math::fp16}});
}

void declare_device(Syntax& syntax, Options& options) {
  syntax.option("--device", "DEVICE",
                "auto (the default), cpu, cuda, cuda:N, cuda:N,M or reference",
                [&](const std::string& text) { options.device = Device::parse(text); });
  declare_arithmetic(syntax, options);
}

void declare_comparison(Syntax& syntax, Comparison& command) {
  declare_model(syntax, command.model);
  syntax.path("INPUT", "", "Rows to use instead of seeded ones", command.input.path);
  syntax
      .option("--device", "DEVICE", "Only this device; may be repeated",
              [&](const std::string& text) { command.devices.push_back(Device::parse(text)); })
      ->take_all();
  declare_arithmetic(syntax, command.options);
  declare_math(syntax, command.options);
  syntax.number<double>(
      "--tolerance", "T",
      "For the relative error; by default 1e-4 in float32 (more with --math) and 1e-11 in float64",
      command.tolerance, 0);
  syntax.number<std::uint64_t>("--seed", "N", "For the seeded rows", command.seed);
}

void declare_saved_model(Syntax& syntax, SavedModel& output) {
  syntax
      .path("-o,--output", "ARCHITECTURE", ".json, or .dagmill for the binary format",
            output.architecture)
      ->required();
  syntax.path("--save-checkpoint", "FILE", ".safetensors, .json or .npy", output.checkpoint);
}

void declare(Syntax& syntax, RunCommand& command) {
  declare_model(syntax, command.model);
  syntax
      .path("INPUT", "",
            "Rows as CSV, .npy, Matrix Market or triples, gzipped or not; - for standard input",
            command.input.path)
      ->required();
  syntax.path("-o,--output", "OUTPUT",
              ".npy, .csv or .tsv, with .gz to pack it; by default CSV on standard output",
              command.output);
  syntax.choice<RowFormat>("--output-format", "Where the name does not tell", command.output_format,
                           {{"csv", RowFormat::csv}, {"npy", RowFormat::npy}});
  CLI::Option* header =
      syntax.flag("--header", "Begin CSV with the names of the outputs", command.header);
  syntax
      .flag("--categories",
            "Write only the numbers, from 1, of the rows whose outputs are not all zero",
            command.categories)
      ->excludes(header)
      ->excludes("--output-format");
  declare_device(syntax, command.options);
  declare_math(syntax, command.options);
  declare_dialect(syntax, command.input.options);
  declare_formats(syntax, command.model.options);
}

void declare(Syntax& syntax, VerifyCommand& command) {
  declare_comparison(syntax, command);
  syntax.number<std::size_t>("--rows", "N",
                             "How many; by default all of INPUT, or up to 1000 seeded ones",
                             command.rows, 1);
  declare_dialect(syntax, command.input.options);
  declare_formats(syntax, command.model.options);
}

void declare(Syntax& syntax, BenchCommand& command) {
  declare_comparison(syntax, command);
  syntax
      .option("--rows", "N,...", "The batch sizes; by default 1, 64 and 1024, up to a large one",
              [&](const std::string& text) {
                command.batches.push_back(Syntax::parse<std::size_t>(text, 1));
              })
      ->delimiter(',')
      ->take_all();
  syntax.number<double>("--seconds", "S", "How long to time each batch (0.3)", command.seconds, 0);
  syntax.flag("--profile", "Also time each stage of the network", command.profile);
  declare_dialect(syntax, command.input.options);
  declare_formats(syntax, command.model.options);
}

void declare(Syntax& syntax, InspectCommand& command) {
  declare_model(syntax, command.model);
  syntax.flag("--json", "Print one JSON object", command.json);
  syntax.number<std::size_t>("--rows", "N", "The batch size to choose the kernel for (65536)",
                             command.rows, 1);
  syntax
      .choice<CompiledForm>("--print", "Print one form of the compiled model instead", command.form,
                            {{"plan", CompiledForm::plan},
                             {"program", CompiledForm::program},
                             {"ptx", CompiledForm::ptx}})
      ->excludes("--json");
  declare_device(syntax, command.options);
  declare_math(syntax, command.options);
  declare_formats(syntax, command.model.options);
}

void declare(Syntax& syntax, DrawCommand& command) {
  declare_model(syntax, command.model);
  syntax.path("-o,--output", "FILE", ".svg, or .dot for Graphviz", command.output)->required();
  syntax.number<std::size_t>("--max-nodes", "N", "Above N nodes, draw a summary of the waves",
                             command.options.max_nodes);
  syntax.number<std::size_t>("--max-edges", "N", "The same, for edges", command.options.max_edges);
  declare_formats(syntax, command.model.options);
}

void declare(Syntax& syntax, ConvertCommand& command) {
  declare_model(syntax, command.model);
  declare_saved_model(syntax, command.output);
  syntax.flag("--unroll", "Write scalar nodes alone, as version 1 of the format", command.unroll);
  declare_formats(syntax, command.model.options);
}

void declare(Syntax& syntax, GenerateCommand& command) {
  std::vector<std::pair<std::string, std::string_view>> names;
  for (const std::string_view name : workload_names()) names.emplace_back(name, name);
  syntax.choice("NAME", "The workload", command.name, names)->required();
  declare_saved_model(syntax, command.output);
  syntax.number<std::uint64_t>("--seed", "N", "For the wiring and the weights", command.seed);
}

void declare(Syntax& syntax, TrainCommand& command) {
  FitOptions& fit = command.fit;
  declare_model(syntax, command.model);
  syntax.path("INPUT", "", "Rows, in any form that run reads", command.input.path)->required();
  syntax.path("TARGETS", "", "For each row, the outputs wanted or a class index", command.targets)
      ->required();
  syntax.path("-o,--output", "CHECKPOINT", ".safetensors, .json or .npy", command.output)
      ->required();
  syntax.choice<Loss>("--loss", "By default cross_entropy for classes, and otherwise mse",
                      command.loss, {{"mse", Loss::mse}, {"cross_entropy", Loss::cross_entropy}});
  syntax.choice<Optimizer>("--optimizer", "By default adam", fit.optimizer,
                           {{"adam", Optimizer::adam}, {"sgd", Optimizer::sgd}});
  syntax.number<double>("--learning-rate,--lr", "R", "The size of a step (0.001)",
                        fit.learning_rate, 0);
  syntax.number<double>("--momentum", "M", "For adam, its beta1 (0.9)", fit.momentum, 0);
  syntax.number<std::size_t>("--epochs", "N", "Passes over the rows (10)", fit.epochs, 1);
  syntax.number<std::size_t>("--batch-size", "N", "Rows in a step (64)", fit.batch_size, 1);
  syntax.number<std::uint64_t>("--seed", "N",
                               "For the rows' order, and for a model without weights", fit.seed);
  syntax.choice<bool>("--shuffle", "Whether each epoch takes the rows in a new order (yes)",
                      fit.shuffle, {{"yes", true}, {"no", false}});
  syntax
      .option("--freeze", "NAME", "Leave this parameter as it is; * is any text; may be repeated",
              [&](const std::string& text) { fit.freeze.push_back(text); })
      ->take_all();
  syntax.choice<bool>("--keep-zeros",
                      "Whether zero weights stay zero; by default, as the model says",
                      command.keep_zeros, {{"yes", true}, {"no", false}});
  declare_device(syntax, command.options);
  declare_dialect(syntax, command.input.options);
  declare_formats(syntax, command.model.options);
}

// Parsing the command's name sets `chosen`.
template <typename Command>
void add_command(CLI::App& app, std::function<bool()>& chosen, const char* name,
                 const char* summary, const std::string& example) {
  const auto command = std::make_shared<Command>();
  CLI::App* parser = app.add_subcommand(name, summary)
                         ->group("Commands")
                         ->footer("Example:\n  dagmill " + example);
  Syntax syntax(*parser);
  declare(syntax, *command);
  parser->callback([&chosen, command] { chosen = [command] { return execute(*command); }; });
}

ExitStatus parse_and_execute(int argc, const char* const* argv) {
  CLI::App app(
      "Evaluates feed-forward networks, given as DAGs of weighted edges, over large batches.",
      "dagmill");
  app.set_version_flag("--version", "dagmill " DAGMILL_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("REQUIRED", "(required)");

  std::function<bool()> chosen;
  add_command<RunCommand>(app, chosen, "run", "Evaluate a model on a file of rows",
                          "run policy.onnx observations.npy -o actions.npy");
  add_command<VerifyCommand>(app, chosen, "verify", "Check every device against the reference",
                             "verify policy.onnx");
  add_command<BenchCommand>(app, chosen, "bench", "Time the reference, the CPU and the GPU",
                            "bench policy.onnx --rows 1,4096");
  add_command<InspectCommand>(app, chosen, "inspect",
                              "Show sizes, layers, edges kept, the kernel and licences",
                              "inspect policy.onnx --json");
  add_command<DrawCommand>(app, chosen, "draw", "Draw the graph", "draw genome.json -o genome.svg");
  add_command<ConvertCommand>(
      app, chosen, "convert", "Save a model as an architecture and a checkpoint",
      "convert policy.onnx -o policy.dagmill --save-checkpoint policy.safetensors");
  add_command<TrainCommand>(app, chosen, "train", "Fit a model's weights to targets",
                            "train pruned.onnx images.npy labels.npy -o tuned.safetensors");
  add_command<GenerateCommand>(
      app, chosen, "generate", "Save one of the benchmarks' seeded networks",
      "generate radix -o radix.dagmill --save-checkpoint radix.safetensors");
  app.footer(
      "Run \"dagmill COMMAND --help\" for a command's options.\n"
      "Exit status: 0 done, 1 bad input or a failed check, 2 bad usage.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
    return kDone;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> commands = app.get_subcommands();
    const std::string name = commands.empty() ? "" : commands[0]->get_name() + " ";
    const bool unknown = commands.empty() && argc > 1 && argv[1][0] != '-';
    notify((unknown ? "there is no command \"" + std::string(argv[1]) + "\"" : error.what()) +
           "\nSee \"dagmill " + name + "--help\".");
    return kBadUsage;
  }
  if (!chosen) {
    std::cerr << app.help();
    return kBadUsage;
  }
  return chosen() ? kDone : kFailed;
}

}  // namespace

// Ctrl-C and a closed pipe end the process in the usual way: an unfinished output has no name yet.
int run_command_line(int argc, const char* const* argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file past `ulimit -f` then fails with a message.
  try {
    return parse_and_execute(argc, argv);
  } catch (const std::bad_alloc&) {
    notify("out of memory. The model, or what has to be held of the rows, is too large here.");
  } catch (const std::exception& error) {
    notify(error.what());
  }
  return kFailed;
}

}  // namespace dagmill::cli
