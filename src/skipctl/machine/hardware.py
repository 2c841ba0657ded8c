"""The built-in hardware table.

Intel's PCI ids and IP versions are those of intel/compute-runtime and the Linux kernel.
"""

from typing import NamedTuple


class Platform(NamedTuple):
    """One kind of GPU. The last three fields are lists, separated by spaces."""

    name: str
    backend: str
    family: str | None = None
    fp64: bool | None = True
    discrete: bool = True
    aliases: str = ""
    ip_versions: str = ""
    pci_ids: str = ""


# fmt: off
PLATFORMS = (
    Platform("pvc", "xpu", "xe-hpc", ip_versions="12.60 12.61",
             aliases="ponte-vecchio data-center-gpu-max gpu-max max-1100 max-1100c max-1350 "
                     "max-1450 max-1550 max-1550vg pvc-1100 pvc-1550",
             pci_ids="0b69 0b6e 0bd0 0bd4 0bd5 0bd6 0bd7 0bd8 0bd9 0bda 0bdb 0be0 0be1 0be5"),
    Platform("dg2", "xpu", "xe-hpg", fp64=False, ip_versions="12.55 12.56 12.57",
             aliases="alchemist acm acm-g10 acm-g11 acm-g12 arc-a-series a310 a380 a580 a750 "
                     "a770 a40 a50 a60 a310e a350e a370e a380e a580e a750e a350m a370m a530m "
                     "a550m a570m a730m a770m a30m a60m a760a",
             pci_ids="4f80 4f81 4f82 4f83 4f84 4f85 4f86 4f87 4f88 5690 5691 5692 5693 5694 5695 "
                     "5696 5697 56a0 56a1 56a2 56a3 56a4 56a5 56a6 56af 56b0 56b1 56b2 56b3 56ba "
                     "56bb 56bc 56bd 56be 56bf"),
    Platform("ats-m", "xpu", "xe-hpg", fp64=False, ip_versions="12.55 12.56",
             aliases="arctic-sound-m ats-m75 ats-m150 flex-140 flex-170 flex-170v",
             pci_ids="56c0 56c1 56c2"),
    Platform("mtl", "xpu", "xe-lpg", discrete=False, ip_versions="12.70 12.71",
             aliases="meteor-lake mtl-h mtl-p mtl-u mtl-s mtl-m",
             pci_ids="7d40 7d45 7d55 7d60 7dd5"),
    Platform("arl-h", "xpu", "xe-lpg", discrete=False, ip_versions="12.74",
             aliases="arrow-lake-h 130t 140t", pci_ids="7d51 7dd1"),
    Platform("arl-s", "xpu", "xe-lpg", discrete=False, ip_versions="12.70",
             aliases="arrow-lake-s", pci_ids="7d67 b640"),
    Platform("arl-u", "xpu", "xe-lpg", discrete=False, ip_versions="12.70",
             aliases="arrow-lake-u", pci_ids="7d41"),
    Platform("lnl", "xpu", "xe2", discrete=False, ip_versions="20.4",
             aliases="lunar-lake lnl-m 130v 140v", pci_ids="6420 64a0 64b0"),
    Platform("bmg", "xpu", "xe2", ip_versions="20.1 20.2",
             aliases="battlemage bmg-g21 bmg-g31 b570 b580 b50 b60 b65 b70",
             pci_ids="e202 e209 e20b e20c e20d e210 e211 e212 e215 e216 e220 e221 e222 e223"),
    Platform("ptl", "xpu", "xe3", discrete=False, ip_versions="30.0 30.1",
             aliases="panther-lake ptl-h ptl-u b370 b390",
             pci_ids="b080 b081 b082 b083 b084 b085 b086 b087 b08f b090 b0a0 b0b0"),
    Platform("wcl", "xpu", "xe3", discrete=False, ip_versions="30.3",
             aliases="wildcat-lake", pci_ids="fd80 fd81"),
    Platform("nvl-s", "xpu", "xe3", discrete=False, ip_versions="30.4",
             aliases="nova-lake-s nvl-hx nvl-ul", pci_ids="d740 d743 d744"),
    Platform("nvl-u", "xpu", "xe3", discrete=False, ip_versions="30.5",
             aliases="nova-lake-u nvl-h", pci_ids="d741 d742 d745"),
    Platform("nvl-p", "xpu", "xe3p", discrete=False, ip_versions="35.10",
             aliases="nova-lake-p",
             pci_ids="d74a d74b d750 d751 d752 d753 d754 d755 d756 d757 d75f"),
    Platform("cri", "xpu", "xe3p", ip_versions="35.11",
             aliases="crescent-island", pci_ids="674c 674d 674e 674f 6750"),
    Platform("tgl", "xpu", "xe-lp", fp64=False, discrete=False, ip_versions="12.0",
             aliases="tiger-lake tgllp",
             pci_ids="9a40 9a49 9a59 9a60 9a68 9a70 9a78 9ac0 9ac9 9ad9 9af8"),
    Platform("rkl", "xpu", "xe-lp", fp64=False, discrete=False, ip_versions="12.1",
             aliases="rocket-lake", pci_ids="4c80 4c8a 4c8b 4c8c 4c90 4c9a"),
    Platform("adl", "xpu", "xe-lp", fp64=False, discrete=False, ip_versions="12.2 12.3 12.4",
             aliases="alder-lake",
             pci_ids="4626 4628 462a 4680 4682 4688 468a 468b 4690 4692 4693 46a0 46a1 46a2 46a3 "
                     "46a6 46a8 46aa 46b0 46b1 46b2 46b3 46c0 46c1 46c2 46c3 46d0 46d1 46d2 46d3 "
                     "46d4"),
    Platform("rpl", "xpu", "xe-lp", fp64=False, discrete=False, ip_versions="12.2 12.3",
             aliases="raptor-lake",
             pci_ids="a720 a721 a780 a781 a782 a783 a788 a789 a78a a78b a7a0 a7a1 a7a8 a7a9 a7aa "
                     "a7ab a7ac a7ad"),
    Platform("dg1", "xpu", "xe-lp", fp64=False, ip_versions="12.10",
             aliases="iris-xe-max", pci_ids="4905 4906 4907 4908 4909"),
    Platform("sm70", "cuda", "volta", aliases="v100"),
    Platform("sm75", "cuda", "turing", aliases="t4"),
    Platform("sm80", "cuda", "ampere", aliases="a100"),
    Platform("sm86", "cuda", "ampere", aliases="a10g rtx-3090"),
    Platform("sm89", "cuda", "ada", aliases="l4 l40 l40s rtx-4090"),
    Platform("sm90", "cuda", "hopper", aliases="h100 h200 h20 gh200"),
    Platform("sm100", "cuda", "blackwell", aliases="b200 gb200"),
    Platform("sm103", "cuda", "blackwell", aliases="b300 gb300"),
    Platform("sm120", "cuda", "blackwell", aliases="rtx-5090"),
    Platform("gfx908", "rocm", "cdna", aliases="mi100"),
    Platform("gfx90a", "rocm", "cdna", aliases="mi210 mi250 mi250x"),
    Platform("gfx942", "rocm", "cdna", aliases="mi300 mi300a mi300x mi325x"),
    Platform("gfx950", "rocm", "cdna", aliases="mi350x mi355x"),
)
# fmt: on

# Names for several platforms of one family.
GROUPS = {"arl": ("arl-h", "arl-s", "arl-u")}

OTHER_ALIASES = {
    "arrow-lake": "arl",
    "nvidia": "cuda",
    "amd": "rocm",
    "hip": "rocm",
    "intel": "xpu",
}

# Words in common use that name no single platform.
AMBIGUOUS = {
    "arc": "dg2, bmg, mtl, arl-h, lnl or ptl",
    "core-ultra": "mtl, arl, lnl or ptl",
    "b-series": "bmg or ptl",
    "arc-b-series": "bmg or ptl",
    "nvl": "nvl-s, nvl-u or nvl-p",
    "nova-lake": "nvl-s, nvl-u or nvl-p",
    "iris-xe": "tgl, adl, rpl or dg1",
}
