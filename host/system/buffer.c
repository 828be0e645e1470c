#include "host/system/buffer.h"

#include <stdlib.h>
#include <string.h>

static ssize_t append(void *cookie, const char *bytes, size_t size) {
  pb_buffer *self = cookie;
  if (!self->failed && self->size + size >= self->room) {
    self->room = self->size + self->size / 2 + size + 1;
    char *data = realloc(self->data, self->room);
    self->failed = !data;
    if (data) self->data = data;
  }
  if (self->failed) return 0;
  memcpy(self->data + self->size, bytes, size);
  self->size += size;
  self->data[self->size] = '\0';
  return (ssize_t)size;
}

FILE *pb_buffer_open(pb_buffer *self) {
  *self = (pb_buffer){0};
  (void)append(self, "", 0);
  if (!self->failed) self->out = fopencookie(self, "w", (cookie_io_functions_t){.write = append});
  return self->out;
}

char *pb_buffer_close(pb_buffer *self, bool is_whole) {
  if (self->out && fclose(self->out) == 0 && is_whole && !self->failed) return self->data;
  free(self->data);
  return NULL;
}
