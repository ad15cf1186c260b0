#include "dagmill/inspect.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dagmill/printable.hpp"
#include "host/cli/layer_table.hpp"
#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

// ASCII controls keep their value as JSON escapes. What else a terminal could obey, or is no
// UTF-8, is spelt out.
std::string json_string(std::string_view text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
  std::string json = "\"";
  while (!text.empty()) {
    const std::string_view plain(text.begin(), std::ranges::find_if(text, is_control));
    for (const char c : printable(plain)) {
      json += (c == '"' || c == '\\' ? "\\" : "") + std::string(1, c);
    }
    if (plain.size() < text.size()) json += fmt::format("\\u{:04x}", int{text[plain.size()]});
    text.remove_prefix(std::min(plain.size() + 1, text.size()));
  }
  return json + '"';
}

std::vector<std::string> json_members(const std::vector<Fact>& facts);

std::string json_object(const std::vector<Fact>& facts) {
  return fmt::format("{{{}}}", fmt::join(json_members(facts), ", "));
}

struct ToJson {
  std::string operator()(std::monostate /*absent*/) const { return "null"; }
  std::string operator()(const std::string& text) const { return json_string(text); }
  std::string operator()(const Shape& shape) const { return to_string(shape); }
  std::string operator()(const Metadata& metadata) const {
    std::vector<Fact> facts;
    for (const auto& [key, text] : metadata) facts.push_back({key, text});
    return json_object(facts);
  }
  std::string operator()(const std::vector<TensorInfo>& tensors) const {
    return fmt::format("[{}]", fmt::join(objects(tensors), ", "));
  }
  std::string operator()(const std::vector<LayerSummary>& layers) const {
    return layers.empty() ? "[]"
                          : fmt::format("[\n    {}\n  ]", fmt::join(objects(layers), ",\n    "));
  }
  template <typename Number>
  std::string operator()(const Number& number) const {
    return fmt::to_string(number);
  }

  template <typename Item>
  static std::vector<std::string> objects(const std::vector<Item>& items) {
    std::vector<std::string> json;
    json.reserve(items.size());
    for (const Item& item : items) json.push_back(json_object(facts_of(item)));
    return json;
  }
};

std::vector<std::string> json_members(const std::vector<Fact>& facts) {
  std::vector<std::string> members;
  members.reserve(facts.size());
  for (const Fact& fact : facts) {
    members.push_back(json_string(fact.key) + ": " + std::visit(ToJson(), fact.value));
  }
  return members;
}

// A line for each fact, with spaces for its key's underscores, and then the layers.
class TextReport {
 public:
  explicit TextReport(const std::vector<Fact>& facts) {
    for (const Fact& fact : facts) {
      key_ = fact.key;
      std::ranges::replace(key_, '_', ' ');
      std::visit([this](const auto& value) { add(value); }, fact.value);
    }
  }

  [[nodiscard]] std::string text() const { return table(lines_, 2) + layers_; }

 private:
  void add(const std::string& text) {
    if (!text.empty()) lines_.push_back({key_, text});
  }
  void add(std::monostate /*absent*/) {
    add(std::string(key_ == "kernel" ? "chosen for each member" : "not stated"));
  }
  void add(bool has_checkpoint) {
    add(std::string(has_checkpoint ? "yes" : "no, so every weight counts as not zero"));
  }
  void add(std::uint64_t count) {
    // A command compiles once, and stages have no waves in common.
    if (key_ == "compilations" || (key_ == "waves" && count == 0)) return;
    add(key_.ends_with("bytes") ? format_bytes(count) : format_count(count));
  }
  void add(double number) { add(fmt::to_string(number)); }
  void add(const Shape& shape) { add(to_string(shape)); }
  void add(const Metadata& metadata) {
    for (const auto& [key, text] : metadata) {
      if (key != "license" && key != "licence")
        lines_.push_back({"", fmt::format("{}: {}", key, text)});
    }
  }
  void add(const std::vector<TensorInfo>& tensors) {
    std::vector<std::string> texts;
    texts.reserve(tensors.size());
    for (const auto& [name, shape] : tensors) texts.push_back(name + " " + to_string(shape));
    add(fmt::format("{}", fmt::join(texts, ", ")));
  }
  void add(const std::vector<LayerSummary>& layers) {
    if (!layers.empty()) layers_ = "\n" + layer_table(layers);
  }

  std::string key_;
  std::vector<std::vector<std::string>> lines_;
  std::string layers_;
};

// For a matrix of checkpoints they are the first one's, with no edge dropped for its weight.
std::vector<Fact> gather_facts(const InspectCommand& command, const Networks& networks) {
  Options options = command.options;
  if (networks.checkpoints()) options.tuning.specialize = false;
  std::vector<Fact> facts = networks.is_population()
                                ? inspect(networks.models(), options)
                                : inspect(networks.models()[0], options, command.rows);
  if (networks.checkpoints())
    facts.insert(facts.begin(), {"members", std::uint64_t{networks.members()}});
  facts.insert(facts.begin(), {"model", command.model.path.string()});
  return facts;
}

}  // namespace

bool execute(const InspectCommand& command) {
  const Networks networks(command.model);
  if (command.form) {
    networks.require_checkpoint();
    print(Evaluator(networks.only_model(), {Device::cpu(), command.options.precision})
              .listing(*command.form));
    return true;
  }
  const std::vector<Fact> facts = gather_facts(command, networks);
  print(command.json ? fmt::format("{{\n  {}\n}}\n", fmt::join(json_members(facts), ",\n  "))
                     : TextReport(facts).text());
  return true;
}

}  // namespace dagmill::cli
