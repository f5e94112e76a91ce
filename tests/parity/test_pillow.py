"""Decoding and resizing give Pillow's bytes. A linear model whose weight is the identity prints its input."""

import json

import numpy as np
import pytest
from picture_sets import png_bytes, predictions, refusal
from PIL import Image, ImageOps
from safetensors.numpy import save_file
from torchvision.transforms import functional

WIDTH, HEIGHT = 19, 18


def identity_model(path, channels, height, width, shorter_side=0, format_1=False):
    count = channels * height * width
    size = {"channels": channels, "height": height, "width": width, "shorter_side": shorter_side}
    card = {
        "model": "linear",
        "classes": json.dumps([str(index) for index in range(count)]),
        "preprocessing": json.dumps({**size, "mean": [0] * 3, "std": [1] * 3}),
    }
    if not format_1:
        undecided = dict.fromkeys(["deep_scale", "transposed", "row_scale", "label_is_last"])
        rules = {"applies_exif": True, "ground": 128, "clips_deep_grey": False, "format_1_samples": False}
        card["reading"] = json.dumps(undecided | rules)
        card["split"] = json.dumps({"by_position": False, "fraction": 0, "trained": []})
        card["augmentation"] = json.dumps({"resized_crop": False, "shift": 0, "flip": False})
    tensors = {"fc.weight": 255 * np.eye(count, dtype=np.float32), "fc.bias": np.zeros(count, np.float32)}
    save_file(tensors, path, card)
    return path


def assert_same_pixels(folder, weights, prepare):
    ours = {}
    for row in predictions("image_ddp", weights, folder, "--top", 10**6):
        ours.setdefault(row["input"], {})[int(row["class"])] = round(float(row["logit"]))
    assert sorted(ours) == sorted(map(str, folder.iterdir()))
    for path, pixels in ours.items():
        with Image.open(path) as image:
            expected = functional.pil_to_tensor(prepare(image)).flatten().tolist()
        assert [pixels[index] for index in range(len(pixels))] == expected, path


def noise(mode, width=WIDTH, height=HEIGHT):
    size = len(Image.new(mode, (width, height)).tobytes())
    return Image.frombytes(mode, (width, height), np.random.default_rng(width).bytes(size))


@pytest.fixture(scope="module")
def odd_pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    for ending, modes in {
        "jpg": ["L", "RGB", "CMYK"],
        "png": ["1", "L", "LA", "RGB", "RGBA", "I;16"],
        "tif": ["1", "L", "LA", "RGB", "RGBA", "CMYK", "I;16", "I;16B"],
        "pnm": ["1", "L", "RGB"],
        "bmp": ["1", "L", "RGB"],
        "webp": ["RGB", "RGBA"],
    }.items():
        for mode in modes:
            noise(mode).save(folder / f"{mode}.{ending}")
    rgb = noise("RGB")
    rgb.save(folder / "progressive.jpg", progressive=True)
    rgb.save(folder / "full chroma.jpg", subsampling=0, quality=100)
    rgb.save(folder / "long header.jpg", icc_profile=bytes(100_000))
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        stored = noise("RGB", *((WIDTH, HEIGHT) if orientation < 5 else (HEIGHT, WIDTH)))
        for ending in ("jpg", "png", "webp", "tif"):
            stored.save(folder / f"turned {orientation}.{ending}", exif=exif)
    rgb.save(folder / "jpeg inside.tif", compression="jpeg")
    rgb.save(folder / "strips.tif", compression="tiff_adobe_deflate", strip_size=200)
    rgb.quantize(200).save(folder / "palette.tif")
    rgb.quantize(200).save(folder / "palette.gif", interlace=True)
    rgb.quantize(9).save(folder / "transparent.gif", transparency=2)
    rgb.save(folder / "animated.gif", save_all=True, append_images=[noise("L")])
    values = " ".join(str(index % 101) for index in range(WIDTH * HEIGHT))
    (folder / "text.pgm").write_text(f"P2\n# a comment\n{WIDTH} {HEIGHT}\n100\n{values}\n")
    rgb.save(folder / "lossless.webp", lossless=True)
    rgb.save(folder / "png named.JPEG", "PNG")
    rgb.save(folder / "jpeg named.png", "JPEG")
    rgb.quantize(200).save(folder / "palette.bmp")
    rgb.quantize(200).save(folder / "palette.png")
    rgb.quantize(7).save(folder / "transparent palette.png", transparency=2, bits=4)
    generator = np.random.default_rng(0)
    for colour_type, channels, depth in [(0, 1, 4), (0, 1, 2), (2, 3, 16), (4, 2, 16), (6, 4, 16)]:
        rows = [generator.bytes((WIDTH * channels * depth + 7) // 8) for _ in range(HEIGHT)]
        (folder / f"{colour_type} {depth}.png").write_bytes(
            png_bytes(WIDTH, HEIGHT, rows, colour_type, depth)
        )
    Image.fromarray(generator.integers(400, size=(HEIGHT, WIDTH), dtype=np.uint16)).save(folder / "dim.png")
    return folder


def as_ringlet_reads(image):
    """Upright, scaled by the bits in use, and laid over grey."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        values = np.asarray(image)
        image = Image.fromarray((values >> (int(values.max()).bit_length() - 8)).astype(np.uint8))
    ground = Image.new("RGBA", image.size, (128, 128, 128))
    return Image.alpha_composite(ground, image.convert("RGBA")).convert("RGB")


@pytest.mark.parametrize(("mode", "channels"), [("RGB", 3), ("L", 1)])
def test_decoding(odd_pictures, tmp_path, mode, channels):
    weights = identity_model(tmp_path / "identity", channels, HEIGHT, WIDTH)
    assert_same_pixels(odd_pictures, weights, lambda image: as_ringlet_reads(image).convert(mode))


def test_weights_of_format_1_see_what_they_were_trained_on(odd_pictures, tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("RGBA.png", "I;16.png", "dim.png", "2 16.png", "turned 3.jpg", "transparent palette.png"):
        (tmp_path / "old" / name).symlink_to(odd_pictures / name)
    weights = identity_model(tmp_path / "identity", 3, HEIGHT, WIDTH, format_1=True)
    assert_same_pixels(tmp_path / "old", weights, lambda image: image.convert("RGB"))


@pytest.mark.parametrize(("ink", "ground"), [(0, 128), (255, 128), (128, 255)])
def test_a_drawing_on_a_clear_canvas_survives(tmp_path, ink, ground):
    (tmp_path / "drawings").mkdir()
    Image.frombytes("LA", (2, 1), bytes([ink, 255, ink, 0])).save(tmp_path / "drawings" / "a.png")
    weights = identity_model(tmp_path / "identity", 1, 1, 2)
    assert_same_pixels(
        tmp_path / "drawings", weights, lambda _: Image.frombytes("L", (2, 1), bytes([ink, ground]))
    )


@pytest.mark.parametrize(
    "name",
    ["RGB.jpg", "progressive.jpg", "RGB.png", "RGB.bmp", "RGB.webp", "RGB.tif", "RGB.pnm", "palette.gif"],
)
def test_a_cut_file_is_refused_as_by_pillow(odd_pictures, tmp_path, name):
    content = (odd_pictures / name).read_bytes()
    (tmp_path / name).write_bytes(content[:-60])
    with pytest.raises((OSError, ValueError)), Image.open(tmp_path / name) as image:
        image.load()
    weights = identity_model(tmp_path / "identity", 1, 2, 2)
    message = refusal("--init", weights, "--predict", tmp_path / name, program="image_ddp")
    assert name in message and "cut short" in message


def test_damaged_files_are_decoded_or_skipped(odd_pictures, tmp_path):
    generator = np.random.default_rng(1)
    (tmp_path / "damaged").mkdir()
    for path in sorted(odd_pictures.iterdir()):
        for index in range(6):
            content = bytearray(path.read_bytes())
            content[generator.integers(min(len(content), 60 * (index + 1)))] ^= 1 << generator.integers(4)
            (tmp_path / "damaged" / f"{index} {path.name}").write_bytes(content)
    weights = identity_model(tmp_path / "identity", 1, 2, 2)
    rows = predictions("image_ddp", weights, tmp_path / "damaged", "--skip-unreadable")
    assert 0 < len(rows) < len(list((tmp_path / "damaged").iterdir()))


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_resizing(tmp_path, mode):
    folder = tmp_path / "sizes"
    folder.mkdir()
    sizes = [(1, 1), (2, 90), (14, 14), (16, 16), (16, 21), (19, 16), (500, 375), (333, 1000)]
    for width, height in sizes + np.random.default_rng(2).integers(1, 70, (25, 2)).tolist():
        noise(mode, width, height).save(folder / f"{width}x{height}.png", compress_level=0)

    centred = identity_model(tmp_path / "centred", len(mode), 14, 14, shorter_side=16)
    assert_same_pixels(
        folder, centred, lambda image: functional.center_crop(functional.resize(image, 16), 14)
    )
    stretched = identity_model(tmp_path / "stretched", len(mode), 9, 14)
    assert_same_pixels(folder, stretched, lambda image: functional.resize(image, (9, 14)))
