"""ib_write_bw from a port to itself. It proves the adapter and PCIe, not the wire."""

import functools

from msgspec.structs import replace

from gdrwatch.diagnosis.probes_rates import achievable, expected, too_slow
from gdrwatch.model.gpu import Gpu
from gdrwatch.model.host import HOST
from gdrwatch.model.probes import Buffers, Outcome, ProbeName, ProbeResult, Target
from gdrwatch.model.rdma import Device, Port
from gdrwatch.probes import hardware, idle, perftest
from gdrwatch.probes.failures import ProbeError, UnsupportedError
from gdrwatch.probes.launcher import Run
from gdrwatch.probes.plans import Obstacle, Plan, Probe, Site

_LOOPBACK = "127.0.0.1"
_INFINIBAND_MTU = 4096


def plan_loopback(site: Site) -> Plan:
    config = site.config.probes
    try:
        rails = site.rails()
        build = perftest.find_build(config.rdma.program, site.launcher, config.user, config.rdma.timeout)
    except ProbeError as error:
        return [Obstacle(Target(probe=ProbeName.RDMA_LOOPBACK), error)]
    from_gpu = config.rdma.gpu_memory and build.cuda and not idle.has_no_gpu(site.facts)
    plan: Plan = []
    for device, port in rails:
        for memory in Buffers if from_gpu else [Buffers.HOST]:
            target = Target(probe=ProbeName.RDMA_LOOPBACK, device=device.name, port=port.number, memory=memory)
            try:
                plan.append(_probe(site, target, build, device, port))
            except ProbeError as error:
                plan.append(Obstacle(target, error))
    return plan


def _probe(site: Site, target: Target, build: perftest.Build, device: Device, port: Port) -> Probe:
    if port.link_layer == "Unknown" or hardware.is_iwarp(site.fs, device.name):
        raise UnsupportedError("transport", f"{port.name} is neither InfiniBand nor RoCE")
    endpoint = perftest.Endpoint(build=build, device=device.name, port=port.number)
    gpu = None
    if target.memory is Buffers.GPU:
        gpu = max(site.gpus(), key=lambda gpu: hardware.shared_bridges(site.fs, gpu, device))
        host = site.facts.get(HOST)
        no_peer_memory = host is not None and not host.peermem_loaded and not host.peer_files
        if no_peer_memory and not build.dmabuf:
            raise UnsupportedError("no_peer_memory", f"nvidia_peermem is not loaded, and {build.path} has no DMA-BUF")
        endpoint = replace(endpoint, gpu=gpu.uuid, dmabuf=no_peer_memory)
    return Probe(
        target=target,
        measure=functools.partial(_measure, site, target, endpoint, device, port, gpu),
        timeout=site.config.probes.rdma.timeout,
        ports=(port.name,),
        gpus=(endpoint.gpu,) if endpoint.gpu else (),
        hardware=device.node_guid,
    )


def _measure(
    site: Site, target: Target, endpoint: perftest.Endpoint, device: Device, port: Port, gpu: Gpu | None, run: Run
) -> ProbeResult:
    fs, config = site.fs, site.config.probes.rdma
    roce = port.link_layer == "Ethernet"
    gid = None if not roce else hardware.roce_gid(fs, port) if config.gid_index is None else config.gid_index
    endpoint = replace(
        endpoint, gid=gid, files=hardware.verbs_files(fs, [device.name]), cpus=hardware.local_cpus(fs, device.name)
    )
    transfer = perftest.Transfer(
        control_port=perftest.free_control_port(),
        seconds=int(config.duration),
        message_bytes=config.message_bytes,
        queue_pairs=config.queue_pairs,
    )
    server = perftest.start_server(run, endpoint, transfer, _LOOPBACK)
    bandwidth = perftest.run_client(run, endpoint, transfer, _LOOPBACK, server)
    result = ProbeResult(
        target=target,
        outcome=Outcome.OK,
        bandwidth=bandwidth,
        evidence=(f"Both ends ran {perftest.command_line(endpoint, transfer)}",),
    )
    if gpu is not None and hardware.shared_bridges(fs, gpu, device) < hardware.SAME_SWITCH:
        result = replace(result, judged=False, detail=f"not judged: GPU {gpu.index} is not on the port's PCIe switch")
    elif hardware.is_software(fs, device.name):
        result = replace(result, detail="a software device: the rate that it claims is not used")
    elif port.rate_gbps:
        mtu = hardware.roce_mtu(fs, port, gid) if roce else _INFINIBAND_MTU
        most = achievable(port.rate_gbps, roce=roce, mtu=mtu, pcie_gbps=hardware.pcie_gbps(fs, device.name))
        result = replace(result, achievable=most)
    else:
        result = replace(result, detail="the port's rate could not be read")
    outcome = Outcome.SLOW if too_slow(result, config) else Outcome.OK
    return replace(result, outcome=outcome, expected=expected(result, config))
