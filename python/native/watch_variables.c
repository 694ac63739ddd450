/* Logs the environment variables that native code asks for or changes.
 *
 * The records have the form that watch.c gives. "v" is the first request for a name. "e" is a change:
 * in place of a size it has a hash of the new value, or -1, and in place of a time it has a count.
 *
 * `getenv` is called from any thread, before any constructor, and by allocators as they start.
 * So it takes no lock, allocates nothing, and never looks a function up.
 */
#include "watch.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/uio.h>

/* A longer name is not logged. */
#define MAX_NAME 4096
#define SLOTS 4096
#define MAX_PROBES 16

/* The hashes of the names that have been logged. One that finds no room is logged each time. */
static uint64_t logged[SLOTS];
static char *(*real_getenv)(const char *);

__attribute__((constructor)) static void find_getenv(void) {
    real_getenv = REAL(getenv);
}

static char *value_of(const char *name) {
    if (real_getenv) return real_getenv(name);
    size_t length = strlen(name);
    for (char **entry = environ; length && entry && *entry; entry++) {
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
    }
    return NULL;
}

/* FNV-1a, cut to 63 bits and never 0. */
static uint64_t hash_of(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash >> 1 ?: 1;
}

static void log_variable(char action, long long value, long long count, const char *name) {
    int saved = errno;
    char start[80];
    int length = snprintf(start, sizeof start, "%c %ld %lld %lld ", action, (long)syscall(SYS_gettid),
                          value, count);
    struct iovec parts[] = {{start, (size_t)length}, {(void *)name, strlen(name) + 1}};
    if (parts[1].iov_len <= MAX_NAME) syscall(SYS_writev, log_fd, parts, 2);
    errno = saved;
}

static void note_request(const char *name) {
    uint64_t hash = hash_of(name), *empty = NULL, none = 0;
    for (int probe = 0; probe < MAX_PROBES && !empty; probe++) {
        uint64_t *slot = &logged[(hash + probe) % SLOTS], held = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (held == hash) return;
        if (!held) empty = slot;
    }
    if (getpid() != watched) return;
    /* The record comes first, so that it is there for any thread which finds the hash. */
    log_variable('v', 0, 0, name);
    if (empty) __atomic_compare_exchange_n(empty, &none, hash, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

char *getenv(const char *name) {
    if (log_fd >= 0) note_request(name);
    return value_of(name);
}

char *secure_getenv(const char *name) {
    int saved = errno, is_privileged = getauxval(AT_SECURE) != 0;
    errno = saved;
    return is_privileged ? NULL : getenv(name);
}

/* Its name before glibc 2.17. */
char *__secure_getenv(const char *name) {
    return secure_getenv(name);
}

static int is_watched(const void *caller) {
    return log_fd >= 0 && !is_python(caller) && getpid() == watched;
}

static long long hash_of_value(const char *name) {
    const char *value = value_of(name);
    return value ? (long long)hash_of(value) : -1;
}

static void log_change(const char *name, long long value) {
    static int changes;
    log_variable('e', value, __atomic_add_fetch(&changes, 1, __ATOMIC_RELAXED), name);
}

/* Returns what `call` does. A call that leaves the variable as it was depends on that, as a read does. */
#define CHANGE(name, call) \
    if (!name || !is_watched(CALLER)) return call; \
    note_request(name); \
    long long before = hash_of_value(name); \
    int result = call; \
    if (hash_of_value(name) != before) log_change(name, hash_of_value(name)); \
    return result

int setenv(const char *name, const char *value, int replaces) {
    CHANGE(name, REAL(setenv)(name, value, replaces));
}

int unsetenv(const char *name) {
    CHANGE(name, REAL(unsetenv)(name));
}

/* Sets `name` to that of an entry, which is "NAME=VALUE". Returns NULL if it is too long. */
static char *name_in(const char *entry, char name[MAX_NAME]) {
    size_t length = strcspn(entry, "=");
    if (length >= MAX_NAME) return NULL;
    name[length] = 0;
    return memcpy(name, entry, length);
}

int putenv(char *entry) {
    char room[MAX_NAME], *name = name_in(entry, room);
    CHANGE(name, REAL(putenv)(entry));
}

int clearenv(void) {
    char name[MAX_NAME];
    for (char **entry = is_watched(CALLER) ? environ : NULL; entry && *entry; entry++) {
        if (name_in(*entry, name)) log_change(name, -1);
    }
    return REAL(clearenv)();
}
