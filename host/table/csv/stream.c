#include "host/table/csv/stream.h"
#include "host/system/output.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

// The slack takes the rest of a character, and the line feeds after the text.
enum { RAW_BYTES = 1 << 16, LINE_FEEDS = PB_VIEW_PADDING + 1, SLACK = 2 * LINE_FEEDS };

struct pb_stream {
  const pb_table *table;
  gzFile file;          // zlib passes other files through
  iconv_t converter;    // or NULL
  char raw[RAW_BYTES];  // read, and not yet converted
  size_t raw_size;
  char *window;  // [capacity + SLACK]
  int64_t capacity;
  int64_t offset;  // of the window in the text
  int64_t filled;
  bool ended;
};

pb_status pb_stream_open(const pb_table *table, pb_stream **stream, pb_error *error) {
  pb_stream *made = *stream = calloc(1, sizeof **stream);
  if (!made) return PB_OUT_OF_MEMORY(error);
  made->table = table;
  made->file = gzopen(table->storage, "rbe");
  if (!made->file)
    return PB_FAIL(error, pb_status_of_errno(), "cannot open %s: %s", table->path, strerror(errno));
  gzbuffer(made->file, RAW_BYTES);
  gzdirect(made->file);  // only once it has looked will zlib seek in a plain file
  const char *encoding = table->options->encoding;
  iconv_t converter = encoding ? iconv_open("UTF-8", encoding) : NULL;
  if ((intptr_t)converter == -1) {
    if (errno == ENOMEM) return PB_OUT_OF_MEMORY(error);
    return PB_FAIL(error, PB_BAD_INPUT, "--encoding %s is not known; `iconv -l` lists the names",
                   encoding);
  }
  made->converter = converter;
  return PB_OK;
}

void pb_stream_close(pb_stream *stream) {
  if (!stream) return;
  if (stream->file) gzclose(stream->file);
  if (stream->converter) iconv_close(stream->converter);
  free(stream->window);
  free(stream);
}

static pb_status read_bytes(pb_stream *stream, char *bytes, int64_t size, int64_t *got,
                            pb_error *error) {
  *got = gzread(stream->file, bytes, (unsigned)size);
  int code = Z_OK;
  const char *message = gzerror(stream->file, &code);
  if (code == Z_OK) return PB_OK;
  if (code == Z_MEM_ERROR) return PB_OUT_OF_MEMORY(error);
  const char *cause = strrchr(message, ':');  // zlib puts the path first
  return PB_FAIL(error, PB_BAD_INPUT, "%s is cut short or damaged (%s); copy or write it again",
                 stream->table->path, cause ? cause + 2 : message);
}

static pb_status convert_some(pb_stream *stream, int64_t wanted, int64_t *got, pb_error *error) {
  int64_t fresh = 0;
  PB_TRY(read_bytes(stream, stream->raw + stream->raw_size, RAW_BYTES - (int64_t)stream->raw_size,
                    &fresh, error));
  stream->raw_size += fresh;
  char *in = stream->raw;
  char *out = stream->window + stream->filled;
  size_t room = wanted + SLACK - LINE_FEEDS;
  iconv(stream->converter, &in, &stream->raw_size, &out, &room);
  memmove(stream->raw, in, stream->raw_size);
  *got = out - (stream->window + stream->filled);
  if (*got > 0 || stream->raw_size == 0) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "%s is not %s at byte %" PRId64 "; check --encoding",
                 stream->table->path, stream->table->options->encoding,
                 (int64_t)gztell(stream->file) - (int64_t)stream->raw_size + 1);
}

static pb_status fill(pb_stream *stream, int64_t size, pb_error *error) {
  if (size > stream->capacity) {
    char *window = realloc(stream->window, size + SLACK);
    if (!window) return PB_OUT_OF_MEMORY(error);
    stream->window = window;
    stream->capacity = size;
  }
  while (stream->filled < size && !stream->ended) {
    const int64_t wanted = size - stream->filled;
    int64_t got = 0;
    PB_TRY(stream->converter
               ? convert_some(stream, wanted, &got, error)
               : read_bytes(stream, stream->window + stream->filled, wanted, &got, error));
    stream->filled += got;
    stream->ended = got == 0;
  }
  memset(stream->window + stream->filled, '\n', LINE_FEEDS);
  return PB_OK;
}

// Makes the window start at `offset`, or at the end of the text if that comes first.
static pb_status move_to(pb_stream *stream, int64_t offset, pb_error *error) {
  if (offset < stream->offset || (offset > stream->offset + stream->filled && !stream->converter)) {
    // Recoded text has no known place in the file.
    stream->offset = stream->converter ? 0 : offset;
    stream->filled = 0;
    stream->raw_size = 0;
    stream->ended = false;
    if (stream->converter) iconv(stream->converter, NULL, NULL, NULL, NULL);
    if (gzseek(stream->file, stream->offset, SEEK_SET) < 0)
      return pb_fail_changed(stream->table, error);
  }
  while (offset > stream->offset + stream->filled && !stream->ended) {
    stream->offset += stream->filled;
    stream->filled = 0;
    PB_TRY(fill(stream, RAW_BYTES, error));
  }
  const int64_t passed = pb_min(offset - stream->offset, stream->filled);
  stream->offset += passed;
  stream->filled -= passed;
  if (passed > 0) memmove(stream->window, stream->window + passed, stream->filled);
  return PB_OK;
}

pb_status pb_stream_view(pb_stream *stream, int64_t offset, int64_t size, pb_view *view,
                         pb_error *error) {
  if (offset >= stream->offset && offset + size <= stream->offset + stream->filled) {
    *view = (pb_view){stream->window + (offset - stream->offset), size};
    return PB_OK;
  }
  PB_TRY(move_to(stream, offset, error));
  PB_TRY(fill(stream, size, error));
  *view = (pb_view){stream->window, pb_min(size, stream->filled)};
  return PB_OK;
}
