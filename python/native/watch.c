/* Logs the files that native libraries touch, which Python's audit hooks never see.
 *
 * `agentlog run` preloads this into the interpreter. It does nothing until the scanner wakes it,
 * and nothing in a child process. Each record is "ACTION THREAD SIZE CTIME PATH\0", with a size of
 * -1 for a file that was not there; world/native.py reads them. watch_variables.c adds more kinds.
 *
 * In a replay or a copy it also moves absolute paths into the scratch folder. In a replay it
 * refuses the network.
 */
#include "watch.h"

#include <dirent.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/xattr.h>

static const char WAKE[] = "agentlog-watch:";
int log_fd = -1;
pid_t watched;
static int is_replay;
/* `copied` is a folder that is all there in `scratch`. */
static char scratch[PATH_MAX], copied[PATH_MAX];
/* Where the interpreter's own code lies. */
static char *python_start, *python_end;

int is_python(const void *caller) {
    return (const char *)caller >= python_start && (const char *)caller < python_end;
}

static int look(int dir, const char *path, struct stat *found) {
    return stat_unwrapped(dir, path, found, 0);
}

static void note(char action, int dir, const char *path, void *caller) {
    if (log_fd < 0 || is_python(caller) || !path || !*path || getpid() != watched) return;
    int saved = errno;
    char folder[PATH_MAX] = "", record[2 * PATH_MAX + 80];
    if (*path != '/' && dir != AT_FDCWD) {
        snprintf(record, sizeof record, "/proc/self/fd/%d", dir);
        ssize_t length = readlink(record, folder, sizeof folder - 2);
        if (length > 0) memcpy(folder + length, "/", 2);
    }
    struct stat found;
    long long size = -1, changed = 0;
    if (look(dir, path, &found) == 0) {
        size = (long long)found.st_size;
        changed = found.st_ctim.tv_sec * 1000000000LL + found.st_ctim.tv_nsec;
    }
    int length = snprintf(record, sizeof record, "%c %ld %lld %lld %s%s", action,
                          (long)syscall(SYS_gettid), size, changed, folder, path);
    if (length > 0 && (size_t)length < sizeof record && write(log_fd, record, length + 1) < 0) {
        log_fd = -1;
    }
    errno = saved;
}

static int starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* A read goes to the scratch folder if the file is there, and a write always does. */
static const char *redirect(char action, const char *path, char *moved) {
    if (!*scratch || !path || *path != '/' || starts_with(path, scratch)) return path;
    if (starts_with(path, "/dev/") || starts_with(path, "/proc/")) return path;
    int saved = errno, is_write = strchr("wudm", action) != NULL;
    struct stat found;
    if (snprintf(moved, PATH_MAX, "%s%s", scratch, path) >= PATH_MAX) return is_write ? "" : path;
    /* A folder that the copy shares is a link to itself, and is to be seen as the folder. */
    char target[PATH_MAX];
    long length = syscall(SYS_readlinkat, AT_FDCWD, moved, target, sizeof target);
    if (length == (long)strlen(path) && memcmp(target, path, length) == 0) return errno = saved, path;
    for (char *at = moved + strlen(scratch) + 1; is_write && (at = strchr(at, '/')); at++) {
        *at = 0;
        if (look(AT_FDCWD, moved + strlen(scratch), &found) == 0) {
            syscall(SYS_mkdirat, AT_FDCWD, moved, 0700);
        }
        *at = '/';
    }
    int is_copied = *copied && starts_with(path, copied) && path[strlen(copied)] == '/';
    /* Beside the scratch folder, another marks the files that the copy is to be without. */
    if (*copied && !is_copied && snprintf(target, sizeof target, "%s.gone%s", scratch, path) < PATH_MAX) {
        is_copied = look(AT_FDCWD, target, &found) == 0 && S_ISREG(found.st_mode);
    }
    path = is_write || is_copied || look(AT_FDCWD, moved, &found) == 0 ? moved : path;
    errno = saved;
    return path;
}

#define SEE(action, dir, path) \
    char moved_##path[PATH_MAX]; \
    path = redirect(action, path, moved_##path); \
    note(action, dir, path, CALLER)

static char by_flags(int flags) {
    if ((flags & O_TMPFILE) == O_TMPFILE) return 's';
    if ((flags & O_ACCMODE) == O_RDONLY) return flags & O_DIRECTORY ? 'l' : 'r';
    return flags & (O_TRUNC | O_EXCL) ? 'w' : 'u';
}

static char by_mode(const char *mode) {
    return *mode == 'w' ? 'w' : *mode == 'r' && !strchr(mode, '+') ? 'r' : 'u';
}

#define OPEN(name, dir, ...) \
    { \
        va_list rest; \
        va_start(rest, flags); \
        int has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
        mode_t mode = has_mode ? va_arg(rest, mode_t) : 0; \
        va_end(rest); \
        SEE(by_flags(flags), dir, path); \
        return REAL(name)(__VA_ARGS__, flags, mode); \
    }

int open(const char *path, int flags, ...) OPEN(open, AT_FDCWD, path)
int openat(int dir, const char *path, int flags, ...) OPEN(openat, dir, dir, path)

#define WRAP(type, name, action, dir, parameters, arguments) \
    type name parameters { \
        SEE(action, dir, path); \
        return REAL(name) arguments; \
    }
#define WRAP_PATH(name, action, parameters, arguments) \
    WRAP(int, name, action, AT_FDCWD, parameters, arguments)

WRAP(FILE *, fopen, by_mode(mode), AT_FDCWD, (const char *path, const char *mode), (path, mode))
WRAP(DIR *, opendir, 'l', AT_FDCWD, (const char *path), (path))
WRAP(char *, realpath, 's', AT_FDCWD, (const char *path, char *out), (path, out))
WRAP_PATH(creat, 'w', (const char *path, mode_t mode), (path, mode))
WRAP_PATH(mkdir, 'm', (const char *path, mode_t mode), (path, mode))
WRAP_PATH(unlink, 'd', (const char *path), (path))
WRAP_PATH(rmdir, 'd', (const char *path), (path))
WRAP_PATH(remove, 'd', (const char *path), (path))
WRAP_PATH(truncate, 'u', (const char *path, off_t size), (path, size))
WRAP_PATH(chmod, 'u', (const char *path, mode_t mode), (path, mode))
WRAP_PATH(chdir, 's', (const char *path), (path))
WRAP(int, unlinkat, 'd', dir, (int dir, const char *path, int flags), (dir, path, flags))

/* An older glibc lacks these, yet a library that looks for one finds ours. Then the kernel is asked. */
#define STAT(name, dir, flags, parameters, arguments) \
    int name parameters { \
        SEE('s', dir, path); \
        return REAL(name) ? REAL(name) arguments : stat_unwrapped(dir, path, (struct stat *)out, flags); \
    }
#define STATS(bits) \
    STAT(stat##bits, AT_FDCWD, 0, (const char *path, struct stat##bits *out), (path, out)) \
    STAT(lstat##bits, AT_FDCWD, AT_SYMLINK_NOFOLLOW, (const char *path, struct stat##bits *out), (path, out)) \
    STAT(fstatat##bits, dir, flags, (int dir, const char *path, struct stat##bits *out, int flags), \
         (dir, path, out, flags))

STATS()

#ifdef __GLIBC__
int open64(const char *path, int flags, ...) OPEN(open64, AT_FDCWD, path)
int openat64(int dir, const char *path, int flags, ...) OPEN(openat64, dir, dir, path)
WRAP(FILE *, fopen64, by_mode(mode), AT_FDCWD, (const char *path, const char *mode), (path, mode))
WRAP_PATH(__open_2, by_flags(flags), (const char *path, int flags), (path, flags))
WRAP_PATH(__open64_2, by_flags(flags), (const char *path, int flags), (path, flags))
WRAP(int, __openat_2, by_flags(flags), dir, (int dir, const char *path, int flags), (dir, path, flags))
WRAP(int, __openat64_2, by_flags(flags), dir, (int dir, const char *path, int flags), (dir, path, flags))
STATS(64)

struct statx;

int statx(int dir, const char *path, int flags, unsigned mask, struct statx *out) {
    SEE('s', dir, path);
    if (REAL(statx)) return REAL(statx)(dir, path, flags, mask, out);
    return (int)syscall(SYS_statx, dir, path, flags, mask, out);
}

/* Wheels are built against a glibc in which `stat` was one of these. */
#define OLD_STAT(name, dir, flags, parameters) \
    int name parameters { \
        (void)version; \
        SEE('s', dir, path); \
        return stat_unwrapped(dir, path, (struct stat *)out, flags); \
    }
#define OLD_STATS(bits) \
    OLD_STAT(__xstat##bits, AT_FDCWD, 0, (int version, const char *path, struct stat##bits *out)) \
    OLD_STAT(__lxstat##bits, AT_FDCWD, AT_SYMLINK_NOFOLLOW, \
             (int version, const char *path, struct stat##bits *out)) \
    OLD_STAT(__fxstatat##bits, dir, flags, \
             (int version, int dir, const char *path, struct stat##bits *out, int flags))
#ifdef __LP64__
OLD_STATS()
OLD_STATS(64)
#endif
#endif

int rename(const char *source, const char *target) {
    SEE('w', AT_FDCWD, target);
    SEE('d', AT_FDCWD, source);
    return REAL(rename)(source, target);
}

/* The scanner hears of these from Python, so they are only moved. */
#define MOVE(type, name, action, parameters, arguments) \
    type name parameters { \
        char moved[PATH_MAX]; \
        path = redirect(action, path, moved); \
        return REAL(name) arguments; \
    }

MOVE(int, symlink, 'w', (const char *target, const char *path), (target, path))
MOVE(int, utimensat, 'u', (int dir, const char *path, const struct timespec times[2], int flags),
     (dir, path, times, flags))
MOVE(ssize_t, listxattr, 's', (const char *path, char *out, size_t size), (path, out, size))

/* jemalloc calls this as it starts, and would hang in an older glibc's `dlsym`, which allocates. */
ssize_t readlink(const char *path, char *out, size_t size) {
    char moved[PATH_MAX];
    return syscall(SYS_readlinkat, AT_FDCWD, redirect('s', path, moved), out, size);
}

int system(const char *command) {
    note('p', AT_FDCWD, "-", CALLER);
    return REAL(system)(command);
}

FILE *popen(const char *command, const char *mode) {
    note('p', AT_FDCWD, "-", CALLER);
    return REAL(popen)(command, mode);
}

int connect(int socket, const struct sockaddr *address, socklen_t length) {
    Dl_info caller;
    char *from = CALLER;
    if (log_fd >= 0 && !is_python(from) && getpid() == watched && dladdr(from, &caller) &&
        !strstr(caller.dli_fname, "/_socket.")) {
        note('c', AT_FDCWD, "-", from);
        if (is_replay) return errno = EACCES, -1;
    }
    return REAL(connect)(socket, address, length);
}

static int find_python(struct dl_phdr_info *object, size_t size, void *inside) {
    (void)size;
    for (int at = 0; at < object->dlpi_phnum; at++) {
        char *start = (char *)(object->dlpi_addr + object->dlpi_phdr[at].p_vaddr);
        char *end = start + object->dlpi_phdr[at].p_memsz;
        if (object->dlpi_phdr[at].p_type == PT_LOAD && start <= (char *)inside && (char *)inside < end) {
            python_start = start, python_end = end;
        }
    }
    return python_end != NULL;
}

/* The scanner asks for "agentlog-watch:DESCRIPTOR:IS_REPLAY:LENGTH_OF_SCRATCH:SCRATCH", then COPIED. */
int access(const char *path, int mode) {
    if (!watched && path && starts_with(path, WAKE)) {
        char *rest;
        dl_iterate_phdr(find_python, CALLER);
        watched = getpid();
        log_fd = (int)strtol(path + strlen(WAKE), &rest, 10);
        is_replay = (int)strtol(rest + 1, &rest, 10);
        int length = (int)strtol(rest + 1, &rest, 10);
        snprintf(scratch, sizeof scratch, "%.*s", length, rest + 1);
        snprintf(copied, sizeof copied, "%s", rest + 1 + length);
        return 0;
    }
    SEE('s', AT_FDCWD, path);
    return REAL(access)(path, mode);
}
