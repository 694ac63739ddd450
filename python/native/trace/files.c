/* Logs the files that a process opens, renames and removes, and the pipes that it reads. */
#include "trace.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* Whether the process has made a pipe, and so may be reading from a child of its own, or feeding one. */
static int has_made_pipe;
/* The last stream that was logged as read, and as written. A run of reads is one record. */
static long long last_streams[2];

void forget_last_stream(void) {
    last_streams[0] = last_streams[1] = 0;
}

static long long key_of(const struct stat *found) {
    return (long long)((found->st_ino ^ (unsigned long long)found->st_dev << 40) & LLONG_MAX);
}

static int is_pipe(const struct stat *found) {
    return S_ISFIFO(found->st_mode) || S_ISSOCK(found->st_mode);
}

/* Sets `path` to that of an open file or folder. Returns its length, or 0 if it has none. */
static size_t path_of(int descriptor, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = 0;
    return *path == '/' ? (size_t)length : 0;
}

/* A is the key of the file or pipe. B is a file's change time, or 0 if the file is empty. */
static void log_found(char kind, int descriptor, const struct stat *found) {
    char path[PATH_MAX];
    if (is_pipe(found)) {
        log_own(kind, key_of(found), 0, "");
    } else if (S_ISREG(found->st_mode) && found->st_nlink && path_of(descriptor, path) &&
               strncmp(path, "/proc/", 6) && !(strchr("rI", kind) && is_system_file(path))) {
        long long changed = found->st_ctim.tv_sec * 1000000000LL + found->st_ctim.tv_nsec;
        log_own(kind, key_of(found), found->st_size ? changed : 0, path);
    }
}

static int look(int descriptor, struct stat *found) {
    return (int)syscall(SYS_fstat, descriptor, found);
}

void log_stream(char kind, int descriptor) {
    int saved = errno;
    struct stat found;
    if (logs_files && look(descriptor, &found) == 0) log_found(kind, descriptor, &found);
    errno = saved;
}

void log_inherited_streams(void) {
    log_stream('I', 0);
    log_stream('O', 1);
    log_stream('O', 2);
}

/* Logs that bytes have passed through `descriptor`, unless the last that did went the same way. */
static void log_transfer(char kind, int descriptor) {
    int saved = errno;
    struct stat found;
    long long *last = &last_streams[kind == 'o'];
    if (look(descriptor, &found) == 0 && (is_shell || is_pipe(&found)) && key_of(&found) != *last) {
        /* What is written after a read may hold what was read. */
        last_streams[1] = 0;
        *last = key_of(&found);
        log_found(kind, descriptor, &found);
    }
    errno = saved;
}

ssize_t read(int descriptor, void *bytes, size_t size) {
    ssize_t length = REAL(read)(descriptor, bytes, size);
    if (logs_files && length >= 0 && (is_shell || (has_made_pipe && length))) log_transfer('r', descriptor);
    return length;
}

ssize_t __read_chk(int descriptor, void *bytes, size_t size, size_t room) {
    return size <= room ? read(descriptor, bytes, size) : REAL(__read_chk)(descriptor, bytes, size, room);
}

/* A single byte is a token, such as `make` passes round to count its jobs. */
ssize_t write(int descriptor, const void *bytes, size_t size) {
    if (logs_files && (is_shell || (has_made_pipe && size > 1))) log_transfer('o', descriptor);
    return REAL(write)(descriptor, bytes, size);
}

ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    if (logs_files && has_made_pipe) log_transfer('o', descriptor);
    return REAL(writev)(descriptor, parts, count);
}

FILE *fdopen(int descriptor, const char *mode) {
    if (logs_files && has_made_pipe && !is_shell) log_transfer(*mode == 'r' ? 'r' : 'o', descriptor);
    return REAL(fdopen)(descriptor, mode);
}

/* Bash and zsh print through stdio, which calls no `write` that could be wrapped. */
int fflush(FILE *stream) {
    if (is_shell && logs_files && stream == stdout) log_transfer('o', 1);
    return REAL(fflush)(stream);
}

int pipe(int ends[2]) {
    has_made_pipe = 1;
    return REAL(pipe)(ends);
}

int pipe2(int ends[2], int flags) {
    has_made_pipe = 1;
    return REAL(pipe2)(ends, flags);
}

/* Node gives its children sockets in place of pipes. The two ends have different keys. */
int socketpair(int domain, int type, int protocol, int ends[2]) {
    int result = REAL(socketpair)(domain, type, protocol, ends);
    struct stat first, second;
    if (result == 0 && logs_files && look(ends[0], &first) == 0 && look(ends[1], &second) == 0) {
        has_made_pipe = 1;
        log_own('p', key_of(&first), key_of(&second), "");
    }
    return result;
}

int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length) {
    int result = REAL(connect)(socket, address, length);
    const struct sockaddr_in *to = address.__sockaddr_in__;
    if ((result == 0 || errno == EINPROGRESS) && (to->sin_family == AF_INET || to->sin_family == AF_INET6)) {
        log_own('c', ntohs(to->sin_port), 0, "");
    }
    return result;
}

/* Logs a file that has been opened, and passes its descriptor on. */
static int opened(int descriptor, const char *path, int flags) {
    if (descriptor < 0 || !logs_files || flags & (O_PATH | O_DIRECTORY)) return descriptor;
    if ((flags & O_ACCMODE) == O_RDONLY) {
        if (!is_shell && !(path && *path == '/' && is_system_file(path))) log_stream('r', descriptor);
        return descriptor;
    }
    forget_last_stream();
    char kind = flags & (O_TRUNC | O_EXCL) ? 'w' : (flags & O_ACCMODE) == O_RDWR ? 'u' : 'a';
    log_stream(kind, descriptor);
    return descriptor;
}

static FILE *opened_stream(FILE *stream, const char *path, const char *mode) {
    int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    if (stream) opened(fileno(stream), path, access | (*mode == 'w' ? O_TRUNC : 0));
    return stream;
}

#define OPEN(name, ...) \
    { \
        va_list rest; \
        va_start(rest, flags); \
        int has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
        mode_t mode = has_mode ? va_arg(rest, mode_t) : 0; \
        va_end(rest); \
        return opened(REAL(name)(__VA_ARGS__, flags, mode), path, flags); \
    }

/* A temporary file is made empty, often for another process to fill. */
static int created(int descriptor) {
    if (descriptor >= 0) log_stream('t', descriptor);
    return descriptor;
}

/* Each of these also has a name that ends in 64. */
#define OPENERS(bits) \
    int open##bits(const char *path, int flags, ...) OPEN(open##bits, path) \
    int openat##bits(int dir, const char *path, int flags, ...) OPEN(openat##bits, dir, path) \
    int __open##bits##_2(const char *path, int flags) { \
        return opened(REAL(__open##bits##_2)(path, flags), path, flags); \
    } \
    int __openat##bits##_2(int dir, const char *path, int flags) { \
        return opened(REAL(__openat##bits##_2)(dir, path, flags), path, flags); \
    } \
    int creat##bits(const char *path, mode_t mode) { \
        return opened(REAL(creat##bits)(path, mode), path, O_WRONLY | O_TRUNC); \
    } \
    FILE *fopen##bits(const char *path, const char *mode) { \
        return opened_stream(REAL(fopen##bits)(path, mode), path, mode); \
    } \
    FILE *freopen##bits(const char *path, const char *mode, FILE *stream) { \
        return opened_stream(REAL(freopen##bits)(path, mode, stream), path, mode); \
    } \
    int mkstemp##bits(char *name) { return created(REAL(mkstemp##bits)(name)); } \
    int mkstemps##bits(char *name, int end) { return created(REAL(mkstemps##bits)(name, end)); } \
    int mkostemp##bits(char *name, int flags) { return created(REAL(mkostemp##bits)(name, flags)); }

OPENERS()
OPENERS(64)

/* Writes `path` as an absolute one, with its zero byte. Returns how many bytes that took, or 0. */
static size_t absolute(int dir, const char *path, char out[PATH_MAX]) {
    size_t length = 0;
    if (*path != '/') {
        long found = dir == AT_FDCWD ? syscall(SYS_getcwd, out, PATH_MAX) - 1 : (long)path_of(dir, out);
        if (found <= 0) return 0;
        length = (size_t)found;
        out[length++] = '/';
    }
    if (length + strlen(path) >= PATH_MAX) return 0;
    return (size_t)(stpcpy(out + length, path) - out) + 1;
}

/* Logs a change to one name, or with a `target` from one to another, if its `result` is success. */
static int named(int result, char kind, int dir, const char *path, int target_dir, const char *target) {
    if (result != 0 || !logs_files) return result;
    int saved = errno;
    char text[2 * PATH_MAX];
    size_t first = absolute(dir, path, text);
    size_t second = target ? absolute(target_dir, target, text + first) : 0;
    if (first && (second || !target)) log_record(kind, getpid(), 0, 0, 0, text, first + second);
    errno = saved;
    return result;
}

int unlink(const char *path) {
    return named(REAL(unlink)(path), 'd', AT_FDCWD, path, 0, NULL);
}

int remove(const char *path) {
    return named(REAL(remove)(path), 'd', AT_FDCWD, path, 0, NULL);
}

int unlinkat(int dir, const char *path, int flags) {
    int result = REAL(unlinkat)(dir, path, flags);
    return flags & AT_REMOVEDIR ? result : named(result, 'd', dir, path, 0, NULL);
}

int rename(const char *path, const char *target) {
    return named(REAL(rename)(path, target), 'm', AT_FDCWD, path, AT_FDCWD, target);
}

int renameat(int dir, const char *path, int target_dir, const char *target) {
    return named(REAL(renameat)(dir, path, target_dir, target), 'm', dir, path, target_dir, target);
}

int renameat2(int dir, const char *path, int target_dir, const char *target, unsigned flags) {
    int result = (int)syscall(SYS_renameat2, dir, path, target_dir, target, flags);
    return named(result, 'm', dir, path, target_dir, target);
}

int link(const char *path, const char *target) {
    return named(REAL(link)(path, target), 'l', AT_FDCWD, path, AT_FDCWD, target);
}

int linkat(int dir, const char *path, int target_dir, const char *target, int flags) {
    return named(REAL(linkat)(dir, path, target_dir, target, flags), 'l', dir, path, target_dir, target);
}
