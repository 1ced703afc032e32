"""The path from each GPU to each RDMA device."""

from msgspec import Struct

from gdrwatch.config.topology import TopologyConfig
from gdrwatch.formats.nccl_topology import MAX_BYTES, topology_file
from gdrwatch.model.facts import Facts, Sample
from gdrwatch.model.nccl import LIBRARIES
from gdrwatch.model.peermem import PEERMEM
from gdrwatch.model.rdma import RDMA, is_sub_device
from gdrwatch.model.text import listed
from gdrwatch.model.topology import DEFAULT_TOPOLOGY_FILE, Layout, TopologyFacts, TopologyFile
from gdrwatch.sources.attempts import Retries
from gdrwatch.sources.pcie.layout import Survey, is_virtual
from gdrwatch.sources.pcie.state import StateReader
from gdrwatch.sources.rdma.source import CLASS, natural_order
from gdrwatch.system.hostfs import HostFs, reason

_THOROUGH_EVERY = 5  # readings
_SURVEY_EVERY = 300  # for a change that no list of names shows, such as two devices that swapped names


class _File(Struct, frozen=True):
    path: str
    data: bytes | None = None
    error: str | None = None

    def parsed(self) -> TopologyFile:
        if self.data is not None:
            return topology_file(self.path, self.data)
        return TopologyFile(self.path, self.error) if self.error else TopologyFile()


class TopologySource:
    def __init__(self, config: TopologyConfig, fs: HostFs) -> None:
        self._config = config
        self._fs = fs
        self._file = _File("")
        self._devices: frozenset[str] = frozenset()
        self._surveyed: object = None
        self._state: StateReader | None = None
        self._readings = 0
        self._retries = Retries()

    def read(self, facts: Facts) -> Sample[TopologyFacts]:
        thorough = self._readings % _THOROUGH_EVERY == 0
        path = self._file_path(facts)
        if thorough or path != self._file.path:
            self._file = self._read_file(path)
        peermem, rdma = facts.get(PEERMEM), facts.get(RDMA)
        if rdma is not None:  # it leaves out what the operator ruled out; a virtual function has no link of its own
            self._devices = frozenset(d.name for d in rdma.devices if not d.virtual_function).union(rdma.unread)
        names = frozenset(name for name in self._fs.listdir(CLASS) if not is_sub_device(name))
        hardware = (names, self._devices, peermem and peermem.gpu_addresses, self._file)
        if self._state is None or hardware != self._surveyed or self._readings >= _SURVEY_EVERY or self._retries.due():
            self._state = self._survey(sorted(names, key=natural_order))
            self._surveyed, self._readings, thorough = hardware, 0, True
        found = self._state.read(thorough=thorough)
        self._readings += 1
        layout = found.layout
        absent = "" if layout.gpus or layout.nics else "no NVIDIA GPU or RDMA device on the PCI bus"
        return Sample(found, self._file_gaps(layout) + _place_gaps(layout) + self._state.gaps, absent=absent)

    def close(self) -> None:
        """It holds nothing."""

    def _file_path(self, facts: Facts) -> str:
        libraries = facts.get(LIBRARIES)
        if libraries is None:
            return self._file.path or DEFAULT_TOPOLOGY_FILE
        setting = libraries.settings.get("NCCL_TOPO_FILE")
        return setting.value if setting else DEFAULT_TOPOLOGY_FILE

    def _read_file(self, path: str) -> _File:
        if not path.startswith("/") or ".." in path.split("/"):
            return _File(path, error="not a plain absolute path")
        # /var/run is an absolute link to /run, and so leads out of --path.rootfs.
        for spelling in (path[4:], path) if path.startswith("/var/run/") else (path,):
            try:
                return _File(path, self._fs.read_bytes(spelling, MAX_BYTES))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                return _File(path, error=reason(error))
        return _File(path)

    def _file_gaps(self, layout: Layout) -> tuple[str, ...]:
        if layout.file_error:
            return (f"the topology file {layout.file} is not applied: {layout.file_error}",)
        if layout.file is None and self._file.path != DEFAULT_TOPOLOGY_FILE:
            return (f"/etc/nccl.conf names the topology file {self._file.path}, which is missing",)
        return ()

    def _survey(self, names: list[str]) -> StateReader:
        survey, platform = Survey(self._fs), self._config.platform
        layout = Layout(
            gpus=survey.gpus(),
            nics=survey.nics(names),
            virtual=is_virtual(survey.attempt) if platform == "auto" else platform == "virtual",
            chips=survey.chips(),
        ).under(self._file.parsed())
        self._retries.note(survey.attempt)
        return StateReader(self._fs, layout, survey.folders, self._devices)


def _place_gaps(layout: Layout) -> tuple[str, ...]:
    names = [each.name for each in layout.gpus + layout.nics if not each.placed]
    if not (names and layout.gpus and layout.nics):
        return ()
    return (f"sysfs does not show the bridges above {listed(names)}, so distance and ACS are not known",)
