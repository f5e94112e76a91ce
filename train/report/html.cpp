#include <ringlet/train/report/html.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <ringlet/data/formats/formats.hpp>

namespace ringlet::html {
namespace {

// Even if some text did get through as markup, the browser would run nothing and fetch nothing.
constexpr const char* kHead = R"(<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white; max-width: 1120px; margin: 0 auto; padding: 8px 20px 48px }
h1, p, li { overflow-wrap: anywhere }
h1 { font-size: 24px }
h2 { font-size: 19px; margin: 36px 0 10px; border-bottom: 1px solid #ccc }
h3 { font-size: 15px; margin: 24px 0 6px }
p { color: #555; margin: 6px 0 }
.remark { color: inherit; background: #fdf0d5; padding: 8px 12px }
summary { cursor: pointer; margin: 10px 0 }
.scrolls { overflow: auto; max-width: 100%; width: fit-content }
.long { max-height: 460px }
.long thead { position: sticky; top: 0; background: white }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 12px 3px 0; text-align: left; vertical-align: top; border-bottom: 1px solid #eee }
tbody th { font-weight: normal; white-space: nowrap }
.columns td { min-width: 110px; max-width: 520px; overflow-wrap: anywhere }
.columns thead th { overflow-wrap: anywhere; max-width: 220px }
.number { text-align: right; white-space: nowrap }
.label { display: block; max-width: 260px; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.bar { width: 160px; height: 12px; margin-top: 4px; background: #eee }
.bar div { height: 100%; background: #0072b2 }
.swatch { display: inline-block; width: 14px; height: 10px; margin-right: 5px }
.legend, .charts, .mistakes { display: flex; flex-wrap: wrap; gap: 10px 16px; padding: 0; list-style: none }
svg { max-width: 100%; height: auto }
.matrix { font-size: 12px }
.matrix th { padding: 1px 6px; border: 0; font-weight: normal; text-align: right; vertical-align: middle }
.matrix thead th { vertical-align: bottom; padding: 6px 0 }
.matrix .label { max-width: 190px; margin-left: auto }
.matrix thead .label { margin: auto; text-align: center }
.matrix .turned .label { writing-mode: vertical-rl; rotate: 180deg; max-height: 190px; text-align: left }
.matrix td { min-width: 22px; padding: 4px 3px; text-align: center; border: 1px solid #eee }
.overview img { width: 500px; max-width: 100%; border: 1px solid #ccc }
img { image-rendering: pixelated }
.mistakes figure { width: 126px; margin: 0; font-size: 12px }
.mistakes img { width: 126px; height: 126px; object-fit: contain }
</style>
)";

std::string base64(std::string_view bytes) {
  constexpr const char* kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - start);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= static_cast<uint8_t>(bytes[start + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[(bits >> (18 - 6 * i)) & 63] : '=';
  }
  return text;
}

}  // namespace

std::string document(const std::string& title, const std::string& body) {
  return fmt::format("{0}{1}<title>{2}</title>\n<h1>{2}</h1>\n{3}", kSignature, kHead, escaped(title), body);
}

std::string paragraph(const std::string& text) { return "<p>" + escaped(text) + "</p>\n"; }

std::string label(const std::string& text) {
  return fmt::format("<span class='label' title='{0}'>{0}</span>", escaped(text));
}

std::string bar_cell(double share) {
  return fmt::format("<td><div class='bar'><div style='width:{:.1f}%'></div></div></td>",
                     100 * std::clamp(share, 0.0, 1.0));
}

std::string picture(const ImageView& image, const std::string& description) {
  const std::string png = image.size.bytes() > 0 ? encode_png(image) : "";
  if (png.empty()) return "";
  return fmt::format("<img alt='{}' src='data:image/png;base64,{}'>", escaped(description), base64(png));
}

std::string data(const std::string& id, const std::string& json) {
  std::string text = "<script type='application/json' id='" + escaped(id) + "'>";
  for (const char letter : json) {
    if (letter == '<') {
      text += R"(\u003c)";
    } else {
      text += letter;
    }
  }
  return text + "</script>\n";
}

std::string with_commas(int64_t count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

}  // namespace ringlet::html
