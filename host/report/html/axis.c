#include "host/report/html/axis.h"

#include "host/text/characters.h"

enum { MOST_TICKS = 12, STEPS = 6 };
enum { WIDTH = 360, HEIGHT = 262, LEFT = 54, RIGHT = 350, TOP = 26, BOTTOM = 220, TICK = 4 };

// ---- Axes ----

// An axis ends here at the latest, so that its length and its steps are finite and not zero.
static const double FARTHEST = 1e120;

void pb_axis_include(pb_axis *axis, double value) {
  if (!isfinite(value) || (axis->is_log && value <= 0)) return;
  value = fmax(axis->is_log ? 1 / FARTHEST : -FARTHEST, fmin(value, FARTHEST));
  axis->low = fmin(axis->low, value);
  axis->high = fmax(axis->high, value);
}

// 1, 2 or 5 times a power of ten.
static double round_step(const pb_axis *axis) {
  const double least = (axis->high - axis->low) / STEPS;
  const double power = pow(10, floor(log10(least)));
  const double factor = least / power - 1e-9;
  return power * (factor <= 1 ? 1 : factor <= 2 ? 2 : factor <= 5 ? 5 : 10);
}

void pb_axis_round(pb_axis *axis) {
  if (!(axis->high - axis->low > fmax(1e-12 * fabs(axis->high), 1 / FARTHEST)))
    axis->high = axis->low + fmax(1, fabs(axis->low));
  if (axis->is_log) {
    const double margin = pow(axis->high / axis->low, 0.05);
    axis->low /= margin;
    axis->high *= margin;
    return;
  }
  // Widening may call for a longer step, which the ends then follow.
  for (int k = 0; k < 2; k++) {
    const double step = round_step(axis);
    axis->low = step * floor(axis->low / step + 1e-9);
    axis->high = step * ceil(axis->high / step - 1e-9);
  }
}

double pb_axis_place(const pb_axis *axis, double value) {
  const double place = axis->is_log ? log(value / axis->low) / log(axis->high / axis->low)
                                    : (value - axis->low) / (axis->high - axis->low);
  return fmin(fmax(place, 0), 1);
}

typedef struct ticks {
  int count;
  double values[MOST_TICKS];
  const char *labels[MOST_TICKS];
} ticks;

static void add_tick(const pb_page *page, const pb_axis *axis, double value, double step,
                     ticks *list) {
  const double slack = 1e-6 * step;
  if (value < axis->low - slack || value > axis->high + slack || list->count == MOST_TICKS) return;
  const double shown = axis->is_mirrored || value == 0 ? fabs(value) : value;
  const int decimals = (int)fmax(0, -floor(log10(step) + 1e-9));
  list->values[list->count] = value;
  list->labels[list->count++] = decimals > 4 || fabs(shown) >= 1e6
                                    ? PB_PHRASE(page->arena, "%.3g", shown)
                                    : pb_page_number(page, shown, decimals);
}

static ticks find_ticks(const pb_page *page, const pb_axis *axis) {
  static const double factors[] = {1, 2, 5};
  ticks list = {0};
  if (axis->has_no_ticks || !(axis->high > axis->low)) return list;
  const double decades = axis->is_log ? log10(axis->high / axis->low) : 0;
  if (decades < 0.8) {
    const double step = round_step(axis);
    for (int k = 0; k < MOST_TICKS; k++)
      add_tick(page, axis, step * (floor(axis->low / step) + k), step, &list);
    return list;
  }
  const int stride = (int)ceil(decades / STEPS);
  const int first = stride * (int)floor(log10(axis->low) / stride);
  for (int k = 0; k < MOST_TICKS; k++) {
    const double power = pow(10, first + k * stride);
    for (int f = 0; f < (decades < 2.5 ? 3 : 1); f++)
      add_tick(page, axis, power * factors[f], power, &list);
  }
  return list;
}

// ---- Strips ----

static double percent(const pb_axis *axis, double value) {
  return 100 * pb_axis_place(axis, value);
}

void pb_strip_open(const pb_page *page, const pb_axis *axis, double guide) {
  pb_markup(page,
            "<td class=\"strip\"><svg aria-hidden=\"true\">"
            "<line class=\"guide\" x1=\"%g%%\" x2=\"%g%%\" y2=\"100%%\"/>",
            percent(axis, guide), percent(axis, guide));
}

void pb_strip_line(const pb_page *page, const pb_axis *axis, const char *style, double from,
                   double to) {
  pb_markup(page, "<line class=\"%s\" x1=\"%g%%\" x2=\"%g%%\" y1=\"50%%\" y2=\"50%%\"/>", style,
            percent(axis, from), percent(axis, to));
}

void pb_strip_point(const pb_page *page, const pb_axis *axis, const char *style, double value) {
  if (isnan(value)) return;
  pb_markup(page, "<circle class=\"%s\" cx=\"%g%%\" cy=\"50%%\" r=\"3.6\"/>", style,
            percent(axis, value));
}

void pb_strip_close(const pb_page *page) {
  pb_markup(page, "</svg></td>");
}

void pb_strip_axis(const pb_page *page, const pb_axis *axis) {
  const ticks list = find_ticks(page, axis);
  pb_markup(page,
            "<tr class=\"ticks\"><td></td><td class=\"strip\"><svg>"
            "<line class=\"axis\" x2=\"100%%\" y1=\".5\" y2=\".5\"/>");
  for (int k = 0; k < list.count; k++) {
    const double x = percent(axis, list.values[k]);
    pb_markup(page,
              "<line class=\"axis\" x1=\"%g%%\" x2=\"%g%%\" y2=\"5\"/>"
              "<text x=\"%g%%\" y=\"17\">%s</text>",
              x, x, x, list.labels[k]);
  }
  pb_markup(page, "<text x=\"50%%\" y=\"34\">%s</text></svg></td></tr></tbody></table>\n",
            axis->title);
}

// ---- Plots ----

double pb_plot_x(const pb_plot *plot, double value) {
  return LEFT + (RIGHT - LEFT) * pb_axis_place(&plot->x, value);
}

double pb_plot_y(const pb_plot *plot, double value) {
  return BOTTOM + (TOP - BOTTOM) * pb_axis_place(&plot->y, value);
}

void pb_plot_open(const pb_page *page, const pb_plot *plot) {
  enum { LONGEST = 44 };
  const size_t fitting = pb_text_fitting(plot->name, LONGEST);
  pb_markup(page,
            "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">"
            "<text class=\"name\" x=\"%d\" y=\"14\">%s%s</text>",
            WIDTH, HEIGHT, plot->name, LEFT,
            PB_PHRASE(page->arena, "%.*s", (int)fitting, plot->name),
            plot->name[fitting] ? "…" : "");
}

void pb_plot_line(const pb_page *page, const pb_plot *plot, const char *style, double x1, double y1,
                  double x2, double y2) {
  pb_markup(page, "<path class=\"%s\" d=\"M%g %gL%g %g\"/>", style, pb_plot_x(plot, x1),
            pb_plot_y(plot, y1), pb_plot_x(plot, x2), pb_plot_y(plot, y2));
}

// Its sides are drawn in a little, which parts neighbouring bars.
void pb_plot_box(const pb_page *page, const pb_plot *plot, const char *style, double x1, double y1,
                 double x2, double y2) {
  const double left = pb_plot_x(plot, x1) + 0.3;
  pb_markup(page, "<path class=\"%s\" d=\"M%g %gH%gV%gH%gZ\"/>", style, left, pb_plot_y(plot, y1),
            pb_plot_x(plot, x2) - 0.3, pb_plot_y(plot, y2), left);
}

void pb_plot_point(const pb_page *page, const pb_plot *plot, const char *style, double x, double y,
                   double radius) {
  pb_markup(page, "<circle class=\"%s\" cx=\"%g\" cy=\"%g\" r=\"%g\"/>", style, pb_plot_x(plot, x),
            pb_plot_y(plot, y), radius);
}

void pb_plot_close(const pb_page *page, const pb_plot *plot) {
  const ticks across = find_ticks(page, &plot->x);
  const ticks up = find_ticks(page, &plot->y);
  pb_markup(page, "<path class=\"axis\" d=\"M%d %dV%dH%d\"/>", LEFT, TOP, BOTTOM, RIGHT);
  for (int k = 0; k < across.count; k++) {
    const double x = pb_plot_x(plot, across.values[k]);
    pb_markup(page, "<path class=\"axis\" d=\"M%g %dv%d\"/><text x=\"%g\" y=\"%d\">%s</text>", x,
              BOTTOM, TICK, x, BOTTOM + 17, across.labels[k]);
  }
  for (int k = 0; k < up.count; k++) {
    const double y = pb_plot_y(plot, up.values[k]);
    pb_markup(
        page,
        "<path class=\"axis\" d=\"M%d %gh%d\"/><text class=\"end\" x=\"%d\" y=\"%g\">%s</text>",
        LEFT, y, -TICK, LEFT - 7, y + 4, up.labels[k]);
  }
  pb_markup(page,
            "<text x=\"%d\" y=\"%d\">%s</text>"
            "<text transform=\"rotate(-90)\" x=\"%d\" y=\"9\">%s</text></svg>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 35, plot->x.title, -(TOP + BOTTOM) / 2, plot->y.title);
}
