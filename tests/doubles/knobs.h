/* How a test steers a double. Probes get a scrubbed environment, so each setting is a file in KNOBS. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The setting's text, or NULL. */
static inline const char *knob(const char *name) {
  char path[4096], *text = calloc(1, 4096);
  snprintf(path, sizeof path, "%s/%s", KNOBS, name);
  FILE *file = fopen(path, "r");
  if (!file) return free(text), NULL;
  if (!fgets(text, 4096, file)) text[0] = 0;
  fclose(file);
  return text;
}

static inline int knob_is(const char *name, const char *value) {
  char *text = (char *)knob(name);
  int same = text && !strcmp(text, value);
  free(text);
  return same;
}

/* One line for the test to read. */
static inline void record(const char *format, ...) {
  FILE *file = fopen(KNOBS "/record", "a");
  va_list arguments;
  va_start(arguments, format);
  vfprintf(file, format, arguments);
  va_end(arguments);
  fputc('\n', file);
  fclose(file);
}

/* Hang or crash here, if the test asked for that. */
static inline void misbehave(const char *place) {
  if (knob_is("crash", place)) *(volatile int *)0 = 0;
  if (knob_is("hang", place)) {
    record("hanging %d", getpid());
    for (;;) pause();
  }
}
