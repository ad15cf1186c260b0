#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "host/runtime/member.hpp"

namespace dagmill {

/// The programs that one architecture's checkpoints have needed of late, so that going back to a
/// checkpoint compiles nothing.
class RecentPrograms {
 public:
  /// Binds `model` to the smallest program that serves it. Compiles one if there is none, or if the
  /// model's zeros would make a new one markedly faster.
  ///
  /// `current` is the last result or, at the first call, a member that was just compiled.
  Member bind(const Member& current, const Model& model, const Options& options);

  /// That of the first `current` included.
  [[nodiscard]] std::uint64_t compilations() const { return compilations_; }

 private:
  struct Entry {
    std::shared_ptr<const LoadedExecutable> loaded;
    std::size_t own_zeros = 0;           // Among the weights that it was compiled for.
    std::size_t last_zeros = own_zeros;  // Among those that it was last found fit for.
    std::optional<double> own_work{};    // Only the first program's is put off until it is needed.
    std::uint64_t last_use = 0;
  };

  void add(const Member& member);

  std::vector<Entry> entries_;  // By rising count of edges.
  std::uint64_t calls_ = 0;
  std::uint64_t compilations_ = 1;
};

}  // namespace dagmill
