#include "host/result/ledger.h"

#include <string.h>

#include "host/options/catalogue.h"

static bool is_numbered(const double *line, int64_t most) {
  return line[PB_LINE_NUMBER] >= 1 && line[PB_LINE_NUMBER] <= (double)most;
}

pb_lines pb_ledger_new(int64_t replicates, int64_t values, const pb_lines *stored,
                       pb_arena *arena) {
  pb_lines ledger = {replicates, PB_LINE_VALUES + values, NULL};
  for (int64_t i = 0; stored && i < stored->count; i++) {
    const double *line = pb_line(stored, i);
    if (is_numbered(line, PB_MOST_REPLICATES) && pb_line_replicate(line) >= ledger.count)
      ledger.count = pb_line_replicate(line) + 1;
  }
  ledger.cells = PB_NEW(arena, double, ledger.count *ledger.width);
  return ledger;
}

bool pb_ledger_enter(const pb_lines *ledger, const pb_lines *stored) {
  for (int64_t i = 0; i < stored->count; i++) {
    const double *line = pb_line(stored, i);
    if (stored->width != ledger->width || !is_numbered(line, ledger->count)) return false;
    memcpy(pb_line(ledger, pb_line_replicate(line)), line, ledger->width * sizeof *line);
  }
  return true;
}

int64_t pb_ledger_count(const pb_lines *ledger, pb_span replicates) {
  int64_t count = 0;
  for (int64_t i = replicates.first; i < replicates.end; i++) count += pb_ledger_has(ledger, i);
  return count;
}
