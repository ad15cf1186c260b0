// Resize and Upsample. The standard gives scales as float32, and PyTorch and ONNX Runtime work out
// coordinates in float32 too. The same is done here: 1 / float32(1 / 3) is 3 in float32, but less
// than 3 in float64, which has another nearest element.

#include <cmath>
#include <map>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_step.hpp"

namespace dagmill::onnx {
namespace {

struct ResizedAxis {
  std::int64_t axis;
  std::int64_t extent;
  std::int64_t new_extent;
  float scale;
};

class Resizer {
 public:
  explicit Resizer(Call& call)
      : call_(call),
        is_early_(call.opset() < 11),
        mode_(call.choice("mode", {"nearest", "linear", "cubic", "bilinear"})),
        transformation_(
            is_early_ ? "asymmetric"
                      : call.choice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                     "align_corners", "asymmetric", "tf_half_pixel_for_nn"})),
        rounding_(is_early_ ? ""
                            : call.choice("nearest_mode", {"round_prefer_floor",
                                                           "round_prefer_ceil", "floor", "ceil"})),
        cubic_coefficient_(call.real("cubic_coeff_a", -0.75F)),
        excludes_outside_(call.flag("exclude_outside")) {
    if (call.flag("antialias") || call.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
      refuse("antialiasing and keeping the aspect ratio are not supported");
    }
    if (!is_nearest() && !is_real(call.value(0).type)) {
      refuse("integers cannot be interpolated, since the results would have to be rounded");
    }
    // Only cropping reads these.
    call.ignore({"extrapolation_value"});
    call.ignore(1);
  }

  [[nodiscard]] bool is_nearest() const { return mode_ == "nearest"; }
  [[nodiscard]] bool aligns_corners() const { return transformation_ == "align_corners"; }

  // Those whose scale is not 1.
  std::vector<ResizedAxis> axes() {
    const Tensor x = call_.input(0);
    const Shape axes = call_.integers("axes", counting(0, x.rank()));
    const std::size_t scales_input = is_early_ ? 1 : 2;
    const std::vector<double> scales =
        call_.has(scales_input) ? call_.numbers(scales_input) : call_.reals("scales");
    const Shape sizes = call_.has(3) ? call_.integers(3) : Shape{};
    if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size()) {
      refuse("it needs a scale or a size for each axis");
    }
    std::vector<ResizedAxis> result;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t extent = x.extent(axes[i]);
      const float scale = sizes.empty() ? static_cast<float>(scales[i])
                                        : static_cast<float>(sizes[i]) / static_cast<float>(extent);
      if (sizes.empty() ? scale == 1 : sizes[i] == extent) continue;
      if (!(scale > 0) || extent == 0) refuse("a scale or size is not positive");
      const std::int64_t size =
          sizes.empty() ? to_integer(static_cast<float>(extent) * scale) : sizes[i];
      constexpr std::int64_t kWorkForEachPlace = 64;
      call_.translator().charge(kWorkForEachPlace * volume(Shape{size}));
      result.push_back({x.axis(axes[i]), extent, size, scale});
    }
    return result;
  }

  // For each element of the new axis, the nearest of the old one.
  [[nodiscard]] Shape nearest(const ResizedAxis& axis) const {
    constexpr double kHalf = 0.5 + 1e-6;  // A half is one even if float32 has just missed it.
    const std::string_view rounding = !is_early_ ? rounding_ : axis.scale < 1 ? "ceil" : "floor";
    Shape positions;
    for (std::int64_t i = 0; i < axis.new_extent; ++i) {
      const double place = coordinate(axis, i);
      positions.push_back(inside(axis, rounding == "floor"  ? std::floor(place)
                                       : rounding == "ceil" ? std::ceil(place)
                                       : rounding == "round_prefer_ceil"
                                           ? std::floor(place + kHalf)
                                           : std::ceil(place - kHalf)));
    }
    return positions;
  }

  // [old extent, new extent], with an entry for each element that is interpolated from.
  [[nodiscard]] Tensor interpolation_matrix(const ResizedAxis& axis) const {
    const Shape shape = {axis.new_extent, axis.extent};
    volume(shape);
    Shape positions;
    std::vector<double> weights;
    for (std::int64_t i = 0; i < axis.new_extent; ++i) {
      const double centre = coordinate(axis, i);
      std::map<std::int64_t, double> row;
      double total = 0;
      for (const double offset : {-1, 0, 1, 2}) {
        const double place = std::floor(centre) + offset;
        const double weight = weight_at(std::abs(place - centre));
        const bool is_outside = static_cast<double>(inside(axis, place)) != place;
        if (weight == 0 || (is_outside && excludes_outside_)) continue;
        row[inside(axis, place)] += weight;
        total += weight;
      }
      for (const auto& [index, weight] : row) {
        positions.push_back(i * axis.extent + index);
        weights.push_back(weight / total);
      }
    }
    const Tensor values = call_.net().constant({std::ssize(weights)}, weights);
    return Tensor::sparse(shape, positions, values).move_axis(0, 1);
  }

 private:
  static std::int64_t inside(const ResizedAxis& axis, double place) {
    return std::clamp<std::int64_t>(to_integer(place), 0, axis.extent - 1);
  }

  // Interpolation has no jumps, so there a model of doubles can have their accuracy.
  [[nodiscard]] double coordinate(const ResizedAxis& axis, std::int64_t index) const {
    return is_nearest() ? coordinate<float>(axis, index) : coordinate<double>(axis, index);
  }

  // Where an element of the new axis lies along the old one.
  template <typename Real>
  [[nodiscard]] Real coordinate(const ResizedAxis& axis, std::int64_t element) const {
    const auto index = static_cast<Real>(element);
    const auto extent = static_cast<Real>(axis.extent);
    const auto new_extent = static_cast<Real>(axis.new_extent);
    const auto scale = static_cast<Real>(axis.scale);
    const Real centre = (index + 0.5F) / scale;
    if (transformation_ == "asymmetric") return index / scale;
    if (transformation_ == "tf_half_pixel_for_nn") return centre;
    if (transformation_ == "half_pixel_symmetric") {
      const Real offset = extent / 2 * (1 - new_extent / (scale * extent));
      return static_cast<Real>(offset + (index + 0.5) / scale - 0.5);
    }
    if (transformation_ != "half_pixel" && axis.new_extent == 1) return 0;
    return aligns_corners() ? index * (extent - 1) / (new_extent - 1) : centre - 0.5F;
  }

  // Linear, or Keys' cubic.
  [[nodiscard]] double weight_at(double distance) const {
    if (mode_ != "cubic") return std::max(1 - distance, 0.0);
    const double a = cubic_coefficient_;
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return (((distance - 5) * distance + 8) * distance - 4) * a;
  }

  Call& call_;
  bool is_early_;  // Before opset 11, nothing but the mode can be chosen.
  std::string_view mode_;
  std::string_view transformation_;
  std::string_view rounding_;
  double cubic_coefficient_;
  bool excludes_outside_;
};

void resize(Call& call) {
  Resizer resizer(call);
  Tensor x = call.input(0);
  const std::vector<ResizedAxis> axes = resizer.axes();
  // A tensor that keeps its shape is left alone, whatever the scales.
  if (std::ranges::equal(axes, axes, {}, &ResizedAxis::extent, &ResizedAxis::new_extent)) {
    return call.set(x);
  }
  for (const ResizedAxis& axis : axes) {
    x = resizer.is_nearest()
            ? x.gather(axis.axis, resizer.nearest(axis))
            : call.net()
                  .matmul(x.move_axis(axis.axis, -1), resizer.interpolation_matrix(axis))
                  .move_axis(-1, axis.axis);
  }
  call.set(x);
}

// Along the rows, it may only repeat each element.
void follow_resize(RowStep& step) {
  Resizer resizer(step.call());
  const std::vector<ResizedAxis> axes = resizer.axes();
  const std::vector<ResizedAxis> larger = Resizer(step.larger_call()).axes();
  const auto scale_of = [](const ResizedAxis& axis) { return std::pair(axis.axis, axis.scale); };
  if (!std::ranges::equal(axes, larger, {}, scale_of, scale_of)) {
    throw RowsLost{"has a scale that depends on the number of rows"};
  }
  step.allow(RowStep::Counts::setting, 3);
  const RowTrack track = step.track(0);
  for (const ResizedAxis& axis : axes) {
    if (axis.axis != track.axis) continue;
    const std::int64_t copies = axis.new_extent / axis.extent;
    Shape repeated = counting(0, copies * axis.extent);
    for (std::int64_t& position : repeated) position /= copies;
    if (!resizer.is_nearest() || resizer.aligns_corners() ||
        axis.scale != static_cast<float>(copies) || resizer.nearest(axis) != repeated) {
      throw RowsLost{"interpolates between the rows"};
    }
    step.set_runs(track.runs.scaled(1, copies));
  }
}

constexpr Operator kOperators[] = {{"Resize", resize, follow_resize},
                                   {"Upsample", resize, follow_resize}};

}  // namespace

std::span<const Operator> resize_operators() { return kOperators; }

}  // namespace dagmill::onnx
