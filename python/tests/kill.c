/* Preloaded into agentlog: kills it just after the KILL_COUNT-th write that holds KILL_AFTER. With
 * KILL_AT_EVENT, it kills it once so many events are written, even in the middle of a commit. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void kill_at_event(int last, int file, const char *bytes, size_t size, off64_t offset) {
    static int events;
    for (size_t at = 0; at < size && strncmp(bytes, "{\"hash\":", 8) == 0; at++) {
        if (bytes[at] == '\n' && ++events == last) {
            syscall(SYS_pwrite64, file, bytes, at + 1, offset);
            kill(getpid(), SIGKILL);
        }
    }
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    static int seen;
    const char *text = getenv("KILL_AFTER"), *last = getenv("KILL_AT_EVENT");
    if (last) kill_at_event(atoi(last), file, bytes, size, offset);
    ssize_t written = syscall(SYS_pwrite64, file, bytes, size, offset);
    if (text && memmem(bytes, size, text, strlen(text)) && ++seen == atoi(getenv("KILL_COUNT"))) {
        kill(getpid(), SIGKILL);
    }
    return written;
}
