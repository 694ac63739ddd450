/* What `watch.c` shares with `watch_variables.c`. */
#include "libc.h"

#define CALLER __builtin_return_address(0)

#pragma GCC visibility push(hidden)

/* The log, or -1 until the scanner has woken the library. */
extern int log_fd;
/* The process that woke it. */
extern pid_t watched;

/* Whether `caller` is the interpreter's own code, whose calls the scanner hears of from Python. */
int is_python(const void *caller);

#pragma GCC visibility pop
