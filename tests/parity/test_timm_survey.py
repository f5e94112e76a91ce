"""One small model from each of timm's families trains as in PyTorch, or is refused by its operator."""

import shutil
from pathlib import Path
from typing import Any

import pytest
import torch
from exported_checks import CLASSES, assert_trains_alike, export_once, without_blind_spots, write_batch
from picture_sets import refusal
from torch import nn

pytestmark = pytest.mark.slow

# A family is a module of timm.models. A number is the side of the pictures, where 64 will not do.
MODELS = """
    beit_base_patch16_224 eca_halonext26ts:256 repvgg_a0 cait_xxs24_224 coat_lite_tiny convit_tiny
    convmixer_768_32 convnext_atto crossvit_tiny_240:240 csatv2:128 cs3darknet_focus_s davit_tiny
    deit_tiny_distilled_patch16_224 densenet121 dla46_c dpn48b edgenext_xx_small efficientformer_l1:224
    efficientformerv2_s0 tf_efficientnet_lite0 efficientvit_b0 efficientvit_m0:224 eva02_tiny_patch14_224:56
    fasternet_t0 fastvit_t8 focalnet_tiny_srf gcvit_xxtiny:224 ghostnet_050 hardcorenas_a hgnetv2_b0
    hiera_tiny_224 sam2_hiera_tiny hrnet_w18_small inception_next_atto inception_resnet_v2:107
    inception_v3:107 inception_v4:107 levit_128s mambaout_femto maxvit_rmlp_pico_rw_256 poolformer_s12
    mixer_s32_224 mobilenetv3_small_050 mobilenetv5_base mobilevit_xxs mvitv2_tiny
    naflexvit_base_patch16_gap nasnetalarge nest_tiny nextvit_small nf_regnet_b0 pit_ti_224 pnasnet5large
    pvt_v2_b0 rdnet_tiny regnety_002 repghostnet_050 repvit_m0_9 res2net50_48w_2s resnest14d resnet10t
    resnetv2_18 rexnet_100 selecsls42 legacy_seresnet18 sequencer2d_s:28 shvit_s1:128 skresnet18
    starnet_s050 swiftformer_xs swin_tiny_patch4_window7_224 swinv2_tiny_window8_256 swinv2_cr_tiny_224
    tiny_vit_5m_224 tnt_s_patch16_224 tresnet_m twins_svt_small vgg11_bn:32 visformer_tiny
    vit_tiny_patch16_224 vit_tiny_r_s16_p8_224:224 vit_relpos_small_patch16_224 samvit_base_patch16_224
    vitamin_small_224 volo_d1_224 ese_vovnet19b_slim_dw legacy_xception xception41 xcit_nano_12_p16_224
"""
SIDES = {name: int(side or 64) for name, _, side in (word.partition(":") for word in MODELS.split())}
# Families without a small model.
SMALLER: dict[str, dict[str, Any]] = {
    "beit_base_patch16_224": {"depth": 2},
    "mobilenetv5_base": {"channel_multiplier": 0.25},
    "naflexvit_base_patch16_gap": {"depth": 2},
    "samvit_base_patch16_224": {"depth": 3, "global_attn_indexes": [2]},
    "vgg11_bn": {"mlp_ratio": 0.125},
}
REFUSED = {"naflexvit_base_patch16_gap": "aten._upsample_bicubic2d_aa"}
# GCViT deals its global queries to other samples' windows, so the batch must be PyTorch's, whole.
RANKS = {"gcvit_xxtiny": 1}
# Their ReLUs follow sums of branches, so that no bias can be moved to clear the kinks.
KINKED = ("nasnetalarge", "pnasnet5large")
NOT_EXPORTABLE = ["gemma4_vit"]  # it branches on its data, so torch.export itself fails
MISSES = [pytest.mark.xfail(raises=AssertionError, reason="misses the parity bound")]


def create(name: str, side: int) -> nn.Module:
    import timm

    size = {"img_size": side} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    torch.manual_seed(0)
    return timm.create_model(name, num_classes=CLASSES, **size, **SMALLER.get(name, {}))


def shorten(model: nn.Module) -> nn.Module:
    """Keeps two of each run of equal blocks. The others would only repeat their operators."""
    for stack in model.modules():
        if type(stack) not in (nn.Sequential, nn.ModuleList) or not all(map(str.isdigit, stack._modules)):
            continue
        looks = [(type(block), [weight.shape for weight in block.parameters()]) for block in stack]
        for index in reversed(range(2, len(stack))):
            if len(looks[index][1]) > 2 and looks[index] == looks[index - 1] == looks[index - 2]:
                del stack[index]
    return model


def small_model(name: str, side: int) -> nn.Module:
    model = shorten(create(name, side))
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(2, 3, side, side))
    except (RuntimeError, IndexError, AssertionError):  # it counts on its blocks' places
        model = create(name, side)
    return without_blind_spots(model)


def test_the_survey_covers_every_family() -> None:
    import timm

    families = [timm.model_entrypoint(name).__module__.split(".")[-1] for name in SIDES]
    assert sorted(families + NOT_EXPORTABLE) == timm.list_modules()
    assert len(SIDES) - len(REFUSED) - len(KINKED) >= 0.85 * len(timm.list_modules())


@pytest.mark.parametrize("name", [pytest.param(name, marks=MISSES * (name in KINKED)) for name in SIDES])
def test_family(name: str, tmp_path: Path) -> None:
    side = SIDES[name]
    model = small_model(name, side)
    archive = export_once(model, name, side, tmp_path)
    if name in REFUSED:
        write_batch(tmp_path / "data", side)
        assert REFUSED[name] in refusal("--model", archive, "--data", tmp_path / "data", program="image_ddp")
    else:
        assert_trains_alike(model, archive, side, tmp_path, ranks=RANKS.get(name, 2))
    shutil.rmtree(tmp_path)  # together they would take gigabytes
