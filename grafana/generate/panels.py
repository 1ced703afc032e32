"""The kinds of panel. Widths are in Grafana's 24 columns, and each line of panels should fill them."""

from collections.abc import Mapping
from typing import TypeVar

from grafana_foundation_sdk.builders import common, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue, FieldColorModeId
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.generate.scales import Scale

Panel = stat.Panel | statetimeline.Panel | table.Panel | timeseries.Panel
P = TypeVar("P", stat.Panel, statetimeline.Panel, table.Panel, timeseries.Panel)

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")

_NODE_LINK = {
    "title": "Open this node",
    "url": "/d/gdrwatch-node?var-instance=${__value.raw}&${datasource:queryparam}&${job:queryparam}"
    "&${cluster:queryparam}&${__url_time_range}",
}
_MIN_COLUMN = 70  # pixels; Grafana's 150 pushes a narrow table's values out of sight
_COLOURED = DynamicConfigValue("custom.cellOptions", {"type": "color-background", "mode": "basic"})


def _described(panel: P, title: str, description: str, scale: Scale, width: int, height: int) -> P:
    panel = panel.title(title).description(description).datasource(DATASOURCE).span(width).height(height)
    return panel.unit(scale.unit).thresholds(scale.thresholds()).mappings(scale.mappings())


def _query(expression: str, reference: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(reference).expr(expression)


def _over_time(panel: P, series: Mapping[str, str]) -> P:
    for position, (legend, expression) in enumerate(series.items()):
        panel = panel.with_target(_query(expression, chr(ord("A") + position)).legend_format(legend).range())
    return panel


def number(title: str, description: str, expression: str, scale: Scale, width: int = 4) -> stat.Panel:
    return (
        _described(stat.Panel(), title, description, scale, width, 4)
        .with_target(_query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .color_mode(options.BigValueColorMode.BACKGROUND)
        .graph_mode(options.BigValueGraphMode.NONE)
        .no_value("unknown")
    )


def graph(title: str, description: str, series: Mapping[str, str], scale: Scale, width: int = 12) -> timeseries.Panel:
    """`series` maps each legend to its query. A legend that ends in one of the scale's `lines` has that colour."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    lines = options.GraphThresholdsStyleMode.DASHED if scale.steps else options.GraphThresholdsStyleMode.OFF
    panel = _over_time(_described(timeseries.Panel(), title, description, scale, width, 8), series)
    for word, colour in scale.lines.items():
        fixed = DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
        panel = panel.override_by_regexp(f"(.* )?{word}", [fixed])
    if scale.unit == "percentunit":
        panel = panel.axis_soft_max(max(scale.steps, default=1))  # or a line at 0 gets an axis up to 10,000%
    return (
        panel.color_scheme(FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .thresholds_style(common.GraphThresholdsStyleConfig().mode(lines))
        .span_nulls(False)
        .min(0)
    )


def timeline(
    title: str, description: str, series: Mapping[str, str], scale: Scale, width: int = 12
) -> statetimeline.Panel:
    # With the thresholds' colour scheme, Grafana would show their ranges in place of the words.
    return (
        _over_time(_described(statetimeline.Panel(), title, description, scale, width, 8), series)
        .color_scheme(FieldColor().mode(FieldColorModeId.FIXED).fixed_color(scale.colour))
        .legend(common.VizLegendOptions().show_legend(False))
        .span_nulls(False)
    )


def _table(title: str, description: str, expression: str, scale: Scale, width: int) -> table.Panel:
    # The scale's words go on the numbers alone: a port called 1 is not "on".
    shown = [DynamicConfigValue("unit", scale.unit), DynamicConfigValue("mappings", scale.mappings())]
    return (
        _described(table.Panel(), title, description, scale, width, 8)
        .unit("string")
        .mappings([])
        .with_target(_query(expression).instant().format(PromQueryFormat.TABLE))
        .filterable(True)
        .min_width(_MIN_COLUMN)
        .override_by_field_type("number", [*shown, _COLOURED] if scale.steps or scale.words else shown)
        .override_by_regexp("instance.*", [DynamicConfigValue("links", [_NODE_LINK])])
    )


def listing(
    title: str, description: str, expression: str, columns: str, value: str | None, scale: Scale, width: int = 12
) -> table.Panel:
    """A row for each series, worst first. `columns` names labels, and `value` heads the last column, if it is shown."""
    order = [*columns.split(), *(["Value"] if value else [])]
    arranged = {
        "indexByName": {name: position for position, name in enumerate(order)},
        "renameByName": {"Value": value} if value else {},
    }
    panel = _table(title, description, expression, scale, width)
    if value:
        panel = panel.sort_by([common.TableSortByFieldState().display_name(value).desc(not scale.low_is_bad)])
    return panel.with_transformation(
        DataTransformerConfig("filterFieldsByName", options={"include": {"names": order}})
    ).with_transformation(DataTransformerConfig("organize", options=arranged))


def matrix(
    title: str, description: str, expression: str, rows: str, columns: str, scale: Scale, width: int = 12
) -> table.Panel:
    """One label down and another across. The query must give at most one series for each pair."""
    return _pivoted(_table(title, description, expression, scale, width), rows, columns)


def ranked_matrix(
    title: str, description: str, expression: str, rows: str, columns: str, scale: Scale, width: int = 12
) -> table.Panel:
    """A matrix with the lowest row on top, and its columns in order after one that holds each row's lowest value."""
    # Grafana orders rows and columns as it first meets them, and its sort keeps the query's order within a column.
    worst = f'label_replace(min by ({rows}) ({expression}), "{columns}", "(worst)", "", "")'
    by_column = DataTransformerConfig("sortBy", options={"sort": [{"field": columns}]})
    panel = _table(title, description, f"sort(({expression}) or {worst})", scale, width)
    return _pivoted(panel.with_transformation(by_column), rows, columns)


def _pivoted(panel: table.Panel, rows: str, columns: str) -> table.Panel:
    grouping = {"rowField": rows, "columnField": columns, "valueField": "Value", "emptyValue": "null"}
    heading = [DynamicConfigValue("displayName", rows), DynamicConfigValue("custom.minWidth", 2 * _MIN_COLUMN)]
    panel = panel.with_transformation(DataTransformerConfig("groupingToMatrix", options=grouping))
    return panel.override_by_field_type("string", heading)
