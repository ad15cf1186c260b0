#include "host/draw/svg.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "host/draw/labels.hpp"
#include "host/draw/style.hpp"

namespace dagmill::picture {
namespace {

constexpr double kMargin = 20;
constexpr double kHeadingRoom = 54;
constexpr double kKeyRoom = 30;

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool is_markup = c == '&' || c == '<' || c == '>' || c == '"';
    result += is_markup ? "&#" + std::to_string(c) + ";" : std::string(1, c);
  }
  return result;
}

std::string pixels(double length) {
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), std::round(length * 10) / 10).ptr};
}

std::string attribute(std::string_view name, std::string_view value) {
  return " " + std::string(name) + "=\"" + escaped(value) + "\"";
}

std::string attribute(std::string_view name, double value) {
  return attribute(name, pixels(value));
}

}  // namespace

Path::Path(Point start) { add('M', {start}); }

Path& Path::line_to(Point end) { return add('L', {end}); }

Path& Path::glide_to(Point end) {
  const double middle = (end_.x + end.x) / 2;
  return curve_to({middle, end_.y}, {middle, end.y}, end);
}

Path& Path::curve_to(Point first_handle, Point second_handle, Point end) {
  return add('C', {first_handle, second_handle, end});
}

Path& Path::add(char command, std::initializer_list<Point> points) {
  for (const Point point : points) {
    text_ += std::exchange(command, ' ') + pixels(point.x) + "," + pixels(point.y);
    end_ = point;
  }
  return *this;
}

Svg::Svg(std::string_view heading, Point size) : heading_(heading), size_(size) {
  text({0, 8 - kHeadingRoom}, heading, {kInk, 14, "start", true});
}

void Svg::path(const Path& path, std::string_view colour, double width, std::string_view tooltip) {
  body_ += "<path" + attribute("d", path.text()) + attribute("stroke", colour) +
           attribute("stroke-width", width) + attribute("stroke-opacity", 0.8);
  close("path", tooltip);
}

void Svg::box(Point corner, Point size, std::string_view fill, std::string_view outline,
              std::string_view tooltip) {
  body_ += "<rect" + attribute("x", corner.x) + attribute("y", corner.y) +
           attribute("width", size.x) + attribute("height", size.y) + attribute("fill", fill);
  if (!outline.empty()) body_ += attribute("rx", 6) + attribute("stroke", outline);
  close("rect", tooltip);
}

void Svg::text(Point at, std::string_view text, const TextStyle& style) {
  if (text.empty()) return;
  body_ += "<text" + attribute("x", at.x) + attribute("y", at.y + 0.35 * style.size) +
           attribute("fill", style.colour) + attribute("font-size", style.size) +
           attribute("text-anchor", style.anchor) +
           (style.bold ? attribute("font-weight", "bold") : "") +
           attribute("pointer-events", "none") + ">" + escaped(text) + "</text>\n";
}

void Svg::key(std::string_view colour, double width, std::string_view meaning) {
  const double y = size_.y + kKeyRoom - 6;
  path(Path({key_end_, y}).line_to({key_end_ + 24, y}), colour, width);
  text({key_end_ + 30, y}, meaning, {kFaintInk, 11, "start"});
  key_end_ += 46 + 6.2 * static_cast<double>(length_of(meaning));
}

std::string Svg::finish() && {
  const double heading_width = 8.6 * static_cast<double>(length_of(heading_));
  const double width = std::ceil(std::max({size_.x, key_end_, heading_width}) + 2 * kMargin);
  const double height = std::ceil(size_.y + kHeadingRoom + kKeyRoom + 2 * kMargin);
  return "<svg" + attribute("xmlns", "http://www.w3.org/2000/svg") + attribute("width", width) +
         attribute("height", height) +
         attribute("viewBox", "0 0 " + pixels(width) + " " + pixels(height)) +
         attribute("font-family", "Helvetica, Arial, sans-serif") + attribute("role", "img") +
         attribute("aria-label", heading_) + ">\n<rect" + attribute("width", width) +
         attribute("height", height) + attribute("fill", "#fff") + "/>\n<g" +
         attribute("fill", "none") +
         attribute("transform",
                   "translate(" + pixels(kMargin) + " " + pixels(kMargin + kHeadingRoom) + ")") +
         ">\n" + body_ + "</g>\n</svg>\n";
}

void Svg::close(std::string_view element, std::string_view tooltip) {
  body_ += tooltip.empty()
               ? "/>\n"
               : "><title>" + escaped(tooltip) + "</title></" + std::string(element) + ">\n";
}

}  // namespace dagmill::picture
