// Stands in for the decoders in a build without their libraries.
#include <ringlet/core/error.hpp>
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

[[noreturn]] void refuse() { fail<InputError>("this build decodes no pictures (RINGLET_IMAGES is off)"); }

}  // namespace

Raster decode_bmp(std::string_view /*content*/, Decode /*what*/) { refuse(); }
Raster decode_gif(std::string_view /*content*/, Decode /*what*/) { refuse(); }
Raster decode_jpeg(std::string_view /*content*/, Decode /*what*/) { refuse(); }
Raster decode_png(std::string_view /*content*/, Decode /*what*/) { refuse(); }
Raster decode_pnm(std::string_view /*content*/, Decode /*what*/) { refuse(); }
Raster decode_tiff(std::string_view /*content*/, Decode /*what*/) { refuse(); }
Raster decode_webp(std::string_view /*content*/, Decode /*what*/) { refuse(); }

std::string encode_png(const ImageView& /*image*/) { return ""; }

}  // namespace ringlet
