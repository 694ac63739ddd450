/* A library that is preloaded into every process of a command, and logs what each does with files.
 *
 * It finds its log beside itself, so it needs no variable but LD_PRELOAD. It takes itself out of
 * that as a program starts, and puts itself back for each child, so that no program sees it.
 *
 *   log.c        writes the records, which src/run/trace/record.rs reads
 *   files.c      opens, renames, removals, and what passes through pipes
 *   processes.c  starts and ends, and passing the library on
 *   python.c     hands a Python interpreter over to the scanner
 *
 * Every wrapper calls the real function with the same arguments, and leaves `errno` as that did.
 * None allocates before an exec, since it may be running between `vfork` and that.
 */
#include "../libc.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define LIBRARY_NAME "agentlog-trace.so"
#define MAX_FOLDER 512
/* A longer command line is cut. */
#define MAX_COMMAND 8192

#pragma GCC visibility push(hidden)

/* The library's own path, and the folder that holds it. */
extern char library[MAX_FOLDER + 32], folder[MAX_FOLDER];
/* Whether there is a log. Without one, the library only waits for Python to start. */
extern int has_log;
/* Whether this process's files are logged. Those of an interpreter are the scanner's to report. */
extern int logs_files;
/* A shell opens files on behalf of others, so only what it really reads and writes counts for it. */
extern int is_shell;

void log_record(char kind, pid_t process, pid_t parent, long long a, long long b, const char *text,
                size_t length);
void log_own(char kind, long long a, long long b, const char *text);
void log_command(char kind, pid_t process, pid_t parent, const char *program, char *const words[]);
void log_inherited_streams(void);
void log_stream(char kind, int descriptor);
void forget_last_stream(void);
int is_system_file(const char *path);
int open_unlogged(const char *path, int flags);
void close_unlogged(int descriptor);
ssize_t read_file_start(const char *path, void *bytes, size_t size);
void read_own_program(char path[PATH_MAX]);
int exec_with_preload(const char *preload, const char *path, char *const words[]);
void hand_python_over(int count, char **words);

#pragma GCC visibility pop
