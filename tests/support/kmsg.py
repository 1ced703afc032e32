"""A plain file in /dev/kmsg's place under a host tree, and lines to put in it."""

from tests.support.nodes import write_tree

UPTIME = 100_000


def xid(address, code, text="Ch 00000008"):
    return f"NVRM: Xid (PCI:{address.removesuffix('.0')}): {code}, pid='<unknown>', name=<unknown>, {text}"


class KmsgFile:
    def __init__(self, root):
        self._root = root
        self._boots = 0
        self.reboot()

    def reboot(self):
        self._boots += 1
        self._sequence = 0
        boot_id = f"0b1d5c1e-6a0f-4d52-9c33-{self._boots:012}\n"
        write_tree(self._root, {"dev/kmsg": "", "proc/uptime": f"{UPTIME}.25 9.0\n"})
        write_tree(self._root, {"proc/sys/kernel/random/boot_id": boot_id})

    def say(self, *messages, ago=0):
        """`ago` counts only for lines that are there before the source's first reading."""
        stamp = (UPTIME - ago) * 10**6
        records = [f"3,{self._sequence + n},{stamp},-;{text}\n SUBSYSTEM=pci\n" for n, text in enumerate(messages)]
        self._sequence += len(messages)
        with (self._root / "dev/kmsg").open("a") as file:
            file.write("".join(records))

    def wrap(self):
        """The kernel's buffer forgets every line so far."""
        write_tree(self._root, {"dev/kmsg": ""})
