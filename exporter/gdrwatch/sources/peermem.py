"""nvidia_peermem, the NVIDIA driver and the RDMA stack's version."""

import re

from gdrwatch.formats.nvidia_driver import parse_params, parse_version
from gdrwatch.model.facts import Facts, Sample
from gdrwatch.model.host import PEER_FILES, Driver, Flavour, HostFacts
from gdrwatch.system.hostfs import HostFs, reason

_MODULE = "/sys/module/nvidia_peermem"
_DRIVER = "/proc/driver/nvidia"
_PCI = "/sys/bus/pci/devices"
_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")
_OFED = re.compile(r"(?:MLNX_OFED_LINUX|OFED-internal|OFED)-\d[\w.-]*")


class PeermemSource:
    def __init__(self, fs: HostFs) -> None:
        self._fs = fs
        self._pci_names: set[str] = set()
        self._gpus: tuple[str, ...] = ()

    def read(self, facts: Facts) -> Sample[HostFacts]:
        fs = self._fs
        gaps: list[str] = []
        host = HostFacts(
            peermem_loaded=fs.is_dir(_MODULE),
            peermem_version=fs.optional(f"{_MODULE}/version"),
            peermem_parameters=self._parameters(gaps),
            peer_files=tuple(path for path in PEER_FILES if fs.exists(path)),
            driver=self._driver(gaps),
            gpu_addresses=self._gpu_addresses(),
            ofed=self._ofed(),
            kernel=fs.optional("/proc/sys/kernel/osrelease"),
        )
        return Sample(host, tuple(gaps), absent="" if host.nvidia else "no NVIDIA GPU, driver or peer-memory module")

    def close(self) -> None:
        """It holds nothing."""

    def _parameters(self, gaps: list[str]) -> dict[str, str]:
        parameters = {}
        for name in sorted(self._fs.listdir(f"{_MODULE}/parameters")):
            try:
                parameters[name] = self._fs.attribute(f"{_MODULE}/parameters/{name}")
            except OSError as error:
                gaps.append(f"the parameter {name} cannot be read: {reason(error)}")
        return parameters

    def _driver(self, gaps: list[str]) -> Driver | None:
        try:
            version, flavour = parse_version(self._fs.read_text(f"{_DRIVER}/version"))
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError) and not self._fs.is_dir("/sys/module/nvidia"):
                return None
            # Containers often hide /proc/driver. Only the proprietary module taints the kernel with P.
            version, taint = self._fs.optional("/sys/module/nvidia/version"), self._taint()
            flavour = Flavour.UNKNOWN if taint is None else Flavour.PROPRIETARY if "P" in taint else Flavour.OPEN
            gaps.append(f"{_DRIVER} cannot be read ({reason(error)}), so the driver's options are not known")
        try:
            denied = parse_params(self._fs.read_text(f"{_DRIVER}/params")).get("GrdmaPciTopoCheckOverride") == "2"
        except OSError:
            denied = False
        return Driver(version, flavour, denied)

    def _taint(self) -> str | None:
        try:
            return self._fs.attribute("/sys/module/nvidia/taint")
        except OSError:
            return None

    def _gpu_addresses(self) -> tuple[str, ...]:
        names = set(self._fs.listdir(_PCI))
        if names != self._pci_names:
            self._pci_names = names
            self._gpus = tuple(
                name
                for name in sorted(names)
                if self._fs.optional(f"{_PCI}/{name}/vendor") == _NVIDIA
                and (self._fs.optional(f"{_PCI}/{name}/class") or "").startswith(_GPU_CLASSES)
            )
        return self._gpus or tuple(sorted(self._fs.listdir(f"{_DRIVER}/gpus")))

    def _ofed(self) -> str | None:
        # ofed_info is a script that prints its version: reading it gives the same without running anything.
        match = _OFED.search(self._fs.optional("/usr/bin/ofed_info") or "")
        if match:
            return match[0]
        return self._fs.optional("/sys/module/mlx5_core/version") if self._fs.is_dir("/sys/module/mlx_compat") else None
