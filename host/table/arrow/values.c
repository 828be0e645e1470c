// Arrow's strings and decimals, and numbers as text.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/arrow/frame.h"
#include "host/table/csv/number.h"
#include "host/table/identifier.h"
#include "host/table/text.h"

enum { VIEW_BYTES = 16, INLINE_BYTES = 12, LIMBS = 8, DIGITS = 81 };

static int64_t offset_at(pb_arrow_layout layout, const char *offsets, int64_t index) {
  int32_t narrow = 0;
  int64_t wide = 0;
  if (layout == PB_LARGE_STRINGS) memcpy(&wide, offsets + index * sizeof wide, sizeof wide);
  if (layout != PB_LARGE_STRINGS) memcpy(&narrow, offsets + index * sizeof narrow, sizeof narrow);
  return narrow + wide;
}

const char *pb_arrow_text(pb_arrow_layout layout, const struct ArrowArray *array, int64_t index,
                          size_t *size) {
  const char *slots = array->buffers[1];
  const char *text = NULL;
  if (layout == PB_STRING_VIEWS) {
    struct {
      int32_t size, prefix, buffer, offset;
    } view;
    memcpy(&view, slots + index * VIEW_BYTES, VIEW_BYTES);
    *size = view.size;
    text = view.size <= INLINE_BYTES ? slots + index * VIEW_BYTES + sizeof view.size
                                     : (const char *)array->buffers[2 + view.buffer] + view.offset;
  } else {
    const int64_t start = offset_at(layout, slots, index);
    *size = offset_at(layout, slots, index + 1) - start;
    text = *size ? (const char *)array->buffers[2] + start : "";
  }
  *size = strnlen(text, *size);  // levels are terminated strings
  return pb_trim(text, size);
}

// Spells a two's complement integer so that it ends at `end`, and returns its start.
static char *spell(uint32_t *limbs, int count, char *end) {
  const bool negative = limbs[count - 1] >> 31;
  for (int i = 0, carry = 1; negative && i < count; i++) {
    limbs[i] = ~limbs[i] + carry;
    carry = carry && limbs[i] == 0;
  }
  do {
    uint64_t rest = 0;
    for (int i = count - 1; i >= 0; i--) {
      rest = rest << 32 | limbs[i];
      limbs[i] = (uint32_t)(rest / 10);
      rest %= 10;
    }
    *--end = (char)('0' + rest);
    while (count > 0 && limbs[count - 1] == 0) count--;
  } while (count > 0);
  if (negative) *--end = '-';
  return end;
}

// Through its digits, so that it rounds as it would in a CSV file.
double pb_arrow_decimal(pb_arrow_type type, const struct ArrowArray *array, int64_t index,
                        bool identifier) {
  uint32_t limbs[LIMBS] = {0};
  memcpy(limbs, (const char *)array->buffers[1] + index * type.bytes, type.bytes);
  char text[DIGITS + 16];
  const char *digits = spell(limbs, type.bytes / (int)sizeof *limbs, text + DIGITS);
  if (identifier && type.scale == 0) return pb_identify_text(digits, text + DIGITS - digits);
  snprintf(text + DIGITS, 16, "e%d", -type.scale);
  double value = NAN;
  pb_read_number(digits, '.', &value);
  return identifier ? pb_identify_number(value) : value;
}

void pb_arrow_numeral(pb_arrow_type type, const struct ArrowArray *array, int64_t index,
                      char text[PB_NUMERAL_BYTES]) {
  const char *bytes = (const char *)array->buffers[1] + index * pb_cell_size(type.kind);
  double value = 0;
  if (type.layout == PB_DECIMALS) {
    value = pb_arrow_decimal(type, array, index, false);
  } else if (type.kind == PB_INT64 || type.kind == PB_UINT64) {
    uint64_t bits = 0;
    memcpy(&bits, bytes, sizeof bits);
    const bool negative = type.kind == PB_INT64 && bits >> 63;
    snprintf(text, PB_NUMERAL_BYTES, "%s%" PRIu64, negative ? "-" : "", negative ? -bits : bits);
    return;
  } else {
    pb_decode((pb_cell_type){type.kind, false}, bytes, 0, 1, &value);
  }
  *text = '\0';
  if (!isnan(value)) pb_spell_real(value, type.kind == PB_FLOAT32, text);
}
