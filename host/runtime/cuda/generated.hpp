#pragma once

#include <atomic>

#include "host/codegen/listing.hpp"
#include "host/runtime/cuda/contest.hpp"

namespace dagmill::cuda {

/// One checkpoint's weights, for one tape.
template <typename T>
struct Bound {
  std::vector<T> weights;  ///< On the host, if code may be generated.
  Batch<T> batch;          ///< On the device, without rows.
};

/// A program's generated code: what it has earned, and then the code itself.
///
/// Any thread may use it. It holds all that making the code needs, so its owner may go at any time.
template <typename T>
class GeneratedCode : public std::enable_shared_from_this<GeneratedCode<T>> {
 public:
  /// A tape with a checkpoint, whose memory stays while the pointers do.
  struct Source {
    std::shared_ptr<const Tape> tape;
    std::shared_ptr<const Bound<T>> bound;
  };

  /// Baked code has the weights of the source that it is made from. The other kind serves any.
  GeneratedCode(Gpu& gpu, const codegen::Outlook& outlook, bool is_baked, const Options& options);
  GeneratedCode(const GeneratedCode&) = delete;
  GeneratedCode& operator=(const GeneratedCode&) = delete;
  ~GeneratedCode();

  [[nodiscard]] Readiness readiness() const { return readiness_; }
  /// Counts a call that had to do without. Once those have taken as long as making the code will,
  /// that starts in the background, and any failure just leaves it unmade.
  void earn(double seconds, const Source& source);
  /// Makes it now, unless it is ready. Throws DeviceError if it does not load or gives other bits.
  void make(const Source& source);

  /// Once it is ready.
  void queue(const Bound<T>& bound, MatrixView<const T> inputs, MatrixView<T> outputs,
             cudaStream_t stream) const;

 private:
  void load(const std::vector<std::string>& modules, const std::function<bool()>& is_wanted);
  void build(const Source& source, const std::function<bool()>& is_wanted);

  Gpu& gpu_;
  const codegen::Outlook outlook_;
  const bool is_baked_;
  const int threads_;
  std::atomic<double> seconds_to_earn_;
  std::atomic<bool> is_started_{false};
  std::atomic<Readiness> readiness_{Readiness::coming};
  std::mutex making_;

  // Written only before it is ready.
  codegen::Listing listing_;
  std::vector<void*> libraries_;
  std::vector<const void*> kernels_;
};

}  // namespace dagmill::cuda
