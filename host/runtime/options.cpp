// The names of devices, kernels, losses and the other options.

#include "dagmill/options.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

constexpr std::array<std::string_view, 4> kDeviceNames = {"auto", "cpu", "cuda", "reference"};
constexpr std::array<std::string_view, 7> kKernelNames = {
    "automatic", "shared_tile", "cached_tile", "wave", "row", "generated", "baked"};
constexpr std::array<std::string_view, 3> kRacingNames = {"gradual", "eager", "off"};
constexpr std::array<std::string_view, 3> kStagingNames = {"automatic", "staged", "unrolled"};
constexpr std::array<std::string_view, 3> kMathNames = {"exact", "bf16x3", "fp16"};
constexpr std::array<std::string_view, 3> kLossNames = {"mse", "cross_entropy", "accuracy"};

template <typename Enum>
std::optional<Enum> find_name(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find_if(names, [&](std::string_view known) {
    return std::ranges::equal(known, name, {}, {},
                              [](unsigned char letter) { return std::tolower(letter); });
  });
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

template <typename Enum>
Enum parse_name(std::span<const std::string_view> names, std::string_view name, const char* what) {
  if (const std::optional<Enum> found = find_name<Enum>(names, name)) return *found;
  std::string choices;
  for (const std::string_view known : names.first(names.size() - 1)) {
    (choices += choices.empty() ? "" : ", ") += known;
  }
  refuse("'", name, "' is not ", what, "; use ", choices, " or ", names.back());
}

}  // namespace

Device Device::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::optional<Kind> kind = find_name<Kind>(kDeviceNames, text.substr(0, colon));
  if (kind && colon == std::string_view::npos) {
    return kind == Kind::cuda ? cuda() : Device{*kind, {}};
  }

  std::vector<int> ordinals;
  const char* const end = text.data() + text.size();
  for (std::size_t separator = colon; kind == Kind::cuda;) {
    int ordinal = 0;
    const auto [stop, error] = std::from_chars(text.data() + separator + 1, end, ordinal);
    if (error != std::errc() || ordinal < 0 || (stop != end && *stop != ',')) break;
    ordinals.push_back(ordinal);
    if (stop == end) return cuda(std::move(ordinals));
    separator = stop - text.data();
  }
  refuse("'", text, "' is not a device; use auto, cpu, reference, cuda, cuda:1 or cuda:0,1");
}

std::string to_string(const Device& device) {
  std::string text(kDeviceNames.at(static_cast<std::size_t>(device.kind)));
  char separator = ':';
  for (const int ordinal : device.ordinals) {
    (text += std::exchange(separator, ',')) += std::to_string(ordinal);
  }
  return text;
}

std::string_view to_string(CudaKernel kernel) {
  return kKernelNames.at(static_cast<std::size_t>(kernel));
}

std::string_view to_string(Racing racing) {
  return kRacingNames.at(static_cast<std::size_t>(racing));
}

std::string_view to_string(Staging staging) {
  return kStagingNames.at(static_cast<std::size_t>(staging));
}

std::string_view to_string(Math math) { return kMathNames.at(static_cast<std::size_t>(math)); }

CudaKernel parse_cuda_kernel(std::string_view name) {
  return parse_name<CudaKernel>(kKernelNames, name, "a kernel");
}

Racing parse_racing(std::string_view name) {
  return parse_name<Racing>(kRacingNames, name, "a way of racing");
}

Staging parse_staging(std::string_view name) {
  return parse_name<Staging>(kStagingNames, name, "a way of staging");
}

Math parse_math(std::string_view name) {
  return parse_name<Math>(kMathNames, name, "a kind of math");
}

std::string_view to_string(Loss loss) { return kLossNames.at(static_cast<std::size_t>(loss)); }

std::optional<Loss> find_loss(std::string_view name) { return find_name<Loss>(kLossNames, name); }

}  // namespace dagmill
