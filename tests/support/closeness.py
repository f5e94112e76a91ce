"""How close to PyTorch a result must be."""


def assert_as_close_as_pytorch(ours, single, double):
    """The error may be four times PyTorch's own in float32, plus four roundings of the largest value."""
    assert ours.keys() == double.keys()
    for name, exact in double.items():
        allowed = 4 * (single[name] - exact).abs().max() + 4 * 2**-24 * exact.abs().max()
        assert (ours[name] - exact).abs().max() <= allowed, name
