import pytest

from tests.page import scenes
from tests.support.daemon import running_daemon
from tests.support.nodes import incident_node, rdma_port, write_tree
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)<\\script><style>*{display:none}&amp;"
# The lowest contrast, as WCAG defines it, of any text against the nearest background behind it.
LOWEST_CONTRAST = """() => {
  const luminance = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255)
      .map(v => v <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const behind = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour.startsWith('rgba') ? behind(e.parentElement) : colour;
  };
  return Math.min(...[...document.body.querySelectorAll('*')]
    .filter(e => [...e.childNodes].some(n => n.nodeType == 3))
    .map(e => luminance(getComputedStyle(e).color) / luminance(behind(e))).map(r => Math.max(r, 1 / r)));
}"""


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def style(page, selector, name):
    return page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{name}")


def test_the_incident_says_what_broke_how_sure_and_what_to_type_on_a_phones_first_screen(visit, tmp_path):
    with scenes.incident(tmp_path) as daemon:
        page = visit(daemon.url, width=375)
    assert page.title() == "2 critical findings · gpu-017 · gdrwatch"
    first = page.locator(".finding").first
    assert first.locator("h3").inner_text() == "GPUDirect RDMA is off"
    assert "Predicted from the library" in first.locator(".first").inner_text()
    command = first.locator(".command")
    assert command.inner_text() == "ls -d /sys/kernel/mm/memory_peers/* /sys/module/nvidia_peermem"
    assert command.bounding_box()["y"] < 667
    assert "nv_mem/version: missing" in first.locator(".evidence").inner_text()
    assert "Will not help\n\nNCCL_NET_GDR_LEVEL" in first.inner_text()
    assert "dropping 62%" in page.locator("#sshd").inner_text()
    assert not overflows(page)


def test_a_healthy_node_and_then_a_rail_that_goes_down(visit, tmp_path):
    with scenes.healthy(tmp_path) as daemon:
        page = visit(daemon.url)
        assert page.locator(".banner.good h1").inner_text() == "No faults found"
        beside = page.locator(".group", has=page.locator("[data-name=GPU3]")).locator(".part.good")
        assert [part.get_attribute("data-name") for part in beside.all()] == ["GPU3", "mlx5_3", "mlx5_3/1"]
        assert "management" in page.locator(".neutral[data-name='mlx5_8/1']").inner_text()

        daemon.node.set_port("mlx5_3", state="1: DOWN", phys_state="2: Polling")
        eventually(lambda: daemon.value("gdrwatch_finding", subject="mlx5_3/1"), what=daemon.report)
        page = visit(daemon.url, width=320)
    assert "7 of 8" in page.locator(".tile", has_text="Rails").inner_text()
    target = page.locator("a.part.critical[data-name='mlx5_3/1']").get_attribute("href")
    assert "rdma_port_down" in page.locator(target).inner_text()
    assert not overflows(page)


def test_a_machine_without_hardware_is_unknown_and_not_by_colour_alone(visit, tmp_path):
    with scenes.no_hardware(tmp_path) as daemon:
        page = visit(daemon.url)
    assert page.locator("h1").inner_text() == "No GPU or RDMA device is seen here"
    assert page.locator(".good").count() == 0
    assert (style(page, ".banner", "borderTopStyle"), page.locator(".banner .sign").inner_text()) == ("dashed", "?")
    assert "no RDMA devices" in page.locator("#unseen").inner_text()


def test_a_hostile_device_name_in_sysfs_stays_text(visit, tmp_path):
    node = write_tree(incident_node(tmp_path / "node"), rdma_port(HOSTILE) | rdma_port("a\u202e\x1b[31m"))
    with running_daemon(tmp_path, "--path.rootfs", node) as daemon:
        page = visit(daemon.url, width=375)
    assert HOSTILE in page.locator("#hardware").inner_text()
    assert "a??[31m" in page.locator("#hardware").inner_text()
    assert page.locator("body :is(img, script, style, [onerror])").count() == 0
    assert not overflows(page)


def test_hostile_names_stay_text_in_every_section(visit):
    reports = scenes.busy_reports(device=HOSTILE, job=HOSTILE[:70], path=f"/opt/{HOSTILE}" + "x" * 900, words=HOSTILE)
    with scenes.showing(*reports) as url:
        page = visit(url, width=375)
    for section in (".notices", "#findings", "#hardware", "#libraries", "#probes", "#delivery", "#resolved"):
        assert HOSTILE[:70] in page.locator(section).text_content(), section
    assert page.locator("body :is(img, script, style, [onerror])").count() == 0
    assert not overflows(page)


def test_the_policy_stops_a_script_even_if_one_got_in(browser):
    with scenes.showing(*scenes.busy_reports()) as url:
        page = browser.new_page()
        page.goto(url)
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'}))"
        )
    assert page.evaluate("window.ran") is None


def test_light_and_dark_both_read_well(visit):
    backgrounds = set()
    with scenes.showing(*scenes.busy_reports()) as url:
        for scheme in ("light", "dark"):
            page = visit(url, scheme=scheme)
            backgrounds.add(style(page, "body", "backgroundColor"))
            assert page.evaluate(LOWEST_CONTRAST) >= 4.5, scheme
    assert len(backgrounds) == 2


def test_probes_show_their_trend_and_output(visit):
    with scenes.showing(*scenes.busy_reports()) as url:
        page = visit(url)
    slow = page.locator("#probes tbody tr").first
    assert "196 Gb/s, 49% of expected" in slow.inner_text()
    heights = [float(point.split(",")[1]) for point in slow.locator("polyline").get_attribute("points").split()]
    assert len(heights) == 8
    assert heights[0] < heights[-2] < heights[-1]
    slow.locator("summary").click()
    assert "Both ends ran ib_write_bw -d mlx5_0" in slow.inner_text()
    assert "rdma_loopback was skipped for: gpu_busy (3)" in page.locator("#probes").inner_text()
    assert "with 198.51.100.4 mlx5_0/1 on leaf-2" in page.locator("#probes").inner_text()
