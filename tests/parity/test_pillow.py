"""Decoding and resizing give Pillow's bytes. A linear model whose weight is the identity prints its input."""

import json

import numpy as np
import pytest
from picture_sets import png_bytes, predictions, refusal
from PIL import Image
from safetensors.numpy import save_file
from torchvision.transforms import functional

WIDTH, HEIGHT = 19, 18


def identity_model(path, channels, height, width, shorter_side=0):
    count = channels * height * width
    size = {"channels": channels, "height": height, "width": width, "shorter_side": shorter_side}
    card = {
        "model": "linear",
        "classes": json.dumps([str(index) for index in range(count)]),
        "preprocessing": json.dumps({**size, "mean": [0] * 3, "std": [1] * 3}),
    }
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
        "bmp": ["1", "L", "RGB", "RGBA"],
        "webp": ["RGB", "RGBA"],
    }.items():
        for mode in modes:
            noise(mode).save(folder / f"{mode}.{ending}")
    rgb = noise("RGB")
    rgb.save(folder / "progressive.jpg", progressive=True)
    rgb.save(folder / "full chroma.jpg", subsampling=0, quality=100)
    rgb.save(folder / "long header.jpg", icc_profile=bytes(100_000))
    exif = Image.Exif()
    exif[0x0112] = 6  # "rotate by 90°", which Pillow leaves to its caller
    rgb.save(folder / "rotated.jpg", exif=exif)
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


@pytest.mark.parametrize(("mode", "channels"), [("RGB", 3), ("L", 1)])
def test_decoding(odd_pictures, tmp_path, mode, channels):
    weights = identity_model(tmp_path / "identity", channels, HEIGHT, WIDTH)
    assert_same_pixels(odd_pictures, weights, lambda image: image.convert("RGB").convert(mode))


@pytest.mark.parametrize("name", ["RGB.jpg", "progressive.jpg", "RGB.png", "RGB.bmp", "RGB.webp"])
def test_a_cut_file_is_refused_as_by_pillow(odd_pictures, tmp_path, name):
    content = (odd_pictures / name).read_bytes()
    (tmp_path / name).write_bytes(content[:-60])
    with pytest.raises(OSError), Image.open(tmp_path / name) as image:
        image.load()
    weights = identity_model(tmp_path / "identity", 1, 2, 2)
    message = refusal("--init", weights, "--predict", tmp_path / name, program="image_ddp")
    assert name in message and "cut short" in message


def test_damaged_files_are_decoded_or_skipped(odd_pictures, tmp_path):
    generator = np.random.default_rng(1)
    (tmp_path / "damaged").mkdir()
    for path in sorted(odd_pictures.iterdir()):
        for index in range(10):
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
