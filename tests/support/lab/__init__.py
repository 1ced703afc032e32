"""QEMU guests with Soft-RoCE devices and this working tree's gdrwatch. See docs/testing.md."""
