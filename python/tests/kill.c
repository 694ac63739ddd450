/* Preloaded into agentlog: kills it just after the KILL_COUNT-th write that holds KILL_AFTER. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    static int seen;
    const char *text = getenv("KILL_AFTER");
    ssize_t written = syscall(SYS_pwrite64, file, bytes, size, offset);
    if (memmem(bytes, size, text, strlen(text)) && ++seen == atoi(getenv("KILL_COUNT"))) {
        kill(getpid(), SIGKILL);
    }
    return written;
}
