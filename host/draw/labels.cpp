#include "host/draw/labels.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "dagmill/printable.hpp"
#include "host/graph/message.hpp"
#include "host/io/models/neat_functions.hpp"

namespace dagmill::picture {
namespace {

constexpr std::size_t kLabelLength = 20;
constexpr std::size_t kDetailLength = 200;

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

// A formula without its spaces, and with its numbers rounded; or its outermost call, if it is long.
std::string brief(std::string_view formula) {
  const auto* const neat =
      std::ranges::find(io::kNeatActivations, formula, &io::NamedFormula::formula);
  if (neat != io::kNeatActivations.end()) return std::string(neat->name);

  std::string text;
  const char* const end = formula.data() + formula.size();
  for (const char* next = formula.data(); next != end && text.size() <= kLabelLength;) {
    const auto c = static_cast<unsigned char>(*next);
    if (double number = 0; std::isdigit(c) != 0 && !text.ends_with('[')) {
      next = std::from_chars(next, end, number).ptr;
      text += rounded(number);
    } else {
      if (std::isspace(c) == 0) text += *next;
      ++next;
    }
  }
  const std::size_t bracket = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_");
  if (text.size() > kLabelLength && bracket > 0 && bracket < kLabelLength && text[bracket] == '(') {
    return text.substr(0, bracket) + "(…)";
  }
  return shortened(text, kLabelLength);
}

template <typename Spell>
std::string describe(std::optional<Reduce> reduce, std::span<const Expression> expressions,
                     Spell spell) {
  const std::string& formula = expressions.front().text();
  if (!reduce) return spell(formula) + (expressions.size() > 1 ? ", …" : "");
  if (formula == to_string(Activation::identity)) return std::string(to_string(*reduce));
  if (reduce == Reduce::sum) return spell(formula);
  return std::string(to_string(*reduce)) + " → " + spell(formula);
}

template <typename Spell>
std::string describe(const Survey& survey, std::uint32_t node, Spell spell) {
  const Architecture& architecture = survey.architecture();
  return describe(architecture.function(survey.body(node)).reduce(),
                  architecture.function(architecture.nodes()[node]).expressions(), spell);
}

std::string column_name(std::span<const TensorInfo> tensors, std::size_t column,
                        std::string_view vector) {
  for (const auto& [name, shape] : tensors) {
    const std::size_t count = element_count(shape);
    if (column < count) {
      return shortened(name, kLabelLength) + (count == 1 ? "" : concat("[", column, "]"));
    }
    column -= count;
  }
  return concat(vector, "[", column, "]");
}

}  // namespace

std::string shortened(std::string_view text, std::size_t length) {
  std::string shown = printable(text.substr(0, 4 * (length + 1)));
  // XML forbids U+FFFE and U+FFFF as well.
  for (const std::string_view forbidden : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"}) {
    for (std::size_t at = 0; (at = shown.find(forbidden, at)) != std::string::npos;) {
      shown.replace(at, forbidden.size(), "?");
    }
  }
  if (length_of(shown) <= length) return shown;
  std::size_t end = 0;
  for (std::size_t kept = 0; (kept += starts_character(shown[end]) ? 1 : 0) < length;) ++end;
  return shown.substr(0, end) + "…";
}

std::size_t length_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::string rounded(double number) {
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 3).ptr};
}

std::string grouped(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return concat(grouped(count), " ", noun, count == 1 ? "" : "s");
}

std::string function_label(const Survey& survey, std::uint32_t node) {
  return describe(survey, node, brief);
}

std::string function_label(const Function& function) {
  return describe(function.reduce(), function.expressions(), brief);
}

std::string function_detail(const Survey& survey, std::uint32_t node) {
  std::string text = describe(
      survey, node, [](std::string_view formula) { return shortened(formula, kDetailLength); });
  const Ref own_bias = survey.architecture().nodes()[node].bias;
  const Ref bias = own_bias ? own_bias : survey.body(node).bias;
  if (const auto number = bias ? survey.number(bias) : std::nullopt) {
    text += ", bias " + rounded(*number);
  }
  return text;
}

std::string input_name(const Architecture& architecture, std::uint32_t input) {
  const Architecture::Description& description = architecture.description();
  if (description.input_names.empty()) return column_name(description.input_tensors, input, "x");
  return shortened(description.input_names[input], kLabelLength);
}

std::string output_name(const Architecture& architecture, std::uint32_t output) {
  return column_name(architecture.description().output_tensors, output, "y");
}

std::string heading(const Architecture& architecture, std::uint64_t nodes, std::string_view depth,
                    std::uint64_t edges) {
  const Metadata& metadata = architecture.description().metadata;
  const auto name = metadata.find("name");
  return concat(name == metadata.end() ? "" : shortened(name->second, 3 * kLabelLength) + ": ",
                counted(architecture.input_count(), "input"), ", ", counted(nodes, "node"), " in ",
                depth, ", ", counted(edges, "edge"), ", ",
                counted(architecture.output_count(), "output"));
}

std::string heading(const Survey& survey) {
  return heading(survey.architecture(), survey.nodes().size(), counted(survey.wave_count(), "wave"),
                 survey.edge_count());
}

}  // namespace dagmill::picture
