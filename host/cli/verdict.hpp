#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "dagmill/verify.hpp"
#include "host/cli/networks.hpp"

namespace dagmill::cli {

/// How one device agrees with the reference, over all members.
struct Verdict {
  Agreement agreement;
  std::size_t worst_member = 0;

  /// Where the largest error lies. Rows, outputs and members count from 1.
  [[nodiscard]] std::string describe_worst(const Networks& networks) const {
    const Agreement::Worst& worst = agreement.worst;
    return fmt::format("{}row {}, output {} is {} and should be {}",
                       networks.is_stack() ? fmt::format("member {}, ", worst_member + 1) : "",
                       worst.row + 1, worst.output + 1, worst.got, worst.want);
  }
};

/// Only a GPU takes up what `math` allows, but all devices are held to one tolerance.
inline double tolerance_of(const Comparison& command, const Networks& networks) {
  return command.tolerance.value_or(
      default_tolerance(networks.precision(command.options), command.options.math));
}

/// A Verifier for each member.
template <typename T>
class StackVerifier {
 public:
  StackVerifier(const Networks& networks, MatrixView<const T> inputs, double tolerance)
      : rows_(inputs.rows) {
    for (std::size_t member = 0; member < networks.members(); ++member) {
      verifiers_.emplace_back(networks.member(member), inputs, tolerance);
    }
  }

  /// Judges as many of the first rows as it has inputs for, numbering them from `first_row`.
  void check(StackView<const T> outputs, std::size_t first_row, Verdict& verdict) const {
    const StackView<const T> known = outputs.slice(0, std::min(outputs.first.rows, rows_));
    for (std::size_t member = 0; member < verifiers_.size(); ++member) {
      const Agreement agreement = verifiers_[member].check(known[member]);
      if (agreement.worst.error > verdict.agreement.worst.error) verdict.worst_member = member;
      verdict.agreement.add(agreement, first_row);
    }
  }

 private:
  std::size_t rows_;
  std::vector<Verifier<T>> verifiers_;
};

}  // namespace dagmill::cli
