#pragma once

#include <string>
#include <string_view>

namespace dagmill::picture {

struct Point {
  double x = 0;
  double y = 0;
};

/// The `d` of an SVG path.
class Path {
 public:
  explicit Path(Point start);

  Path& line_to(Point end);
  /// An S that leaves and arrives level.
  Path& glide_to(Point end);
  Path& curve_to(Point first_handle, Point second_handle, Point end);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  Path& add(char command, std::initializer_list<Point> points);

  std::string text_;
  Point end_;
};

/// An SVG document on a white page. It escapes all text, and has no style sheet, script or id that
/// could affect a page around it.
class Svg {
 public:
  struct TextStyle {
    std::string_view colour;
    int size = 12;
    std::string_view anchor = "middle";
    bool bold = false;
  };

  /// The drawing has its top left corner at (0, 0). The heading goes above it.
  Svg(std::string_view heading, Point size);

  void path(const Path& path, std::string_view colour, double width, std::string_view tooltip = {});
  /// Without an outline, it is a square-cornered bar.
  void box(Point corner, Point size, std::string_view fill, std::string_view outline = {},
           std::string_view tooltip = {});
  /// Centred on `at.y`.
  void text(Point at, std::string_view text, const TextStyle& style);
  /// An entry of the key below the drawing: a piece of line, and what it means.
  void key(std::string_view colour, double width, std::string_view meaning);

  std::string finish() &&;

 private:
  void close(std::string_view element, std::string_view tooltip);

  std::string heading_;
  Point size_;
  double key_end_ = 0;
  std::string body_;
};

}  // namespace dagmill::picture
