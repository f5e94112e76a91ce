// The two picture formats that no library reads for us.
#include <ringlet/data/formats/formats.hpp>
#include <tests/fuzz/target.hpp>

namespace ringlet {
namespace {

using namespace std::string_literals;

void read_picture(const std::string& bytes) {
  const bool is_pnm = bytes.size() >= 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6';
  Raster raster = decode_pnm(is_pnm ? bytes : "P2 2 1 9 4 5", Decode::pixels);
  if (!is_pnm) raster.orientation = exif_orientation(bytes);
  if (!is_pnm && raster.orientation == 1) fail<InputError>("it gives no orientation");
  const ImageSize size = raster.size_under({});
  expect(to_image(std::move(raster), {}).size == size, "a picture has another size than its header");
}

FuzzTarget::Seeds seeds() {
  return {"P1 2 2 0110\n",    "P3\n# note\n1 2\n300\n0 1 2 297 298 299\n",
          "P4 9 1\n\xaa\x80", "P5 2 1 4095\n\x01\x02\x0f\xff",
          "P6 1 1 255\nrgb",  "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"s};
}

const FuzzTarget kPictures("pictures", seeds, read_picture);

}  // namespace
}  // namespace ringlet
