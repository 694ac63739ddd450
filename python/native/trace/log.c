/* Writes the records. Each is "KIND PROCESS PARENT NANOSECONDS A B LENGTH\n", and LENGTH bytes. */
#include "trace.h"

#include <sys/uio.h>
#include <time.h>

char library[MAX_FOLDER + 32], folder[MAX_FOLDER];
int has_log, logs_files, is_shell;

int open_unlogged(const char *path, int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0);
}

void close_unlogged(int descriptor) {
    syscall(SYS_close, descriptor);
}

ssize_t read_file_start(const char *path, void *bytes, size_t size) {
    int file = open_unlogged(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return -1;
    ssize_t length = syscall(SYS_read, file, bytes, size);
    close_unlogged(file);
    return length;
}

void read_own_program(char path[PATH_MAX]) {
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = 0;
}

/* The log is opened for each record, so that a program never finds a descriptor of ours. */
void log_record(char kind, pid_t process, pid_t parent, long long a, long long b, const char *text,
                size_t length) {
    if (!has_log) return;
    int saved = errno;
    char line[MAX_FOLDER + 8];
    snprintf(line, sizeof line, "%s/log", folder);
    int log = open_unlogged(line, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log >= 0) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        int size = snprintf(line, sizeof line, "%c %d %d %lld %lld %lld %zu\n", kind, process, parent,
                            now.tv_sec * 1000000000LL + now.tv_nsec, a, b, length);
        struct iovec parts[] = {{line, (size_t)size}, {(void *)text, length}};
        syscall(SYS_writev, log, parts, 2);
        close_unlogged(log);
    }
    errno = saved;
}

void log_own(char kind, long long a, long long b, const char *text) {
    log_record(kind, getpid(), 0, a, b, text, strlen(text));
}

/* The text is the working folder, the program's file and its words, each ended by a zero byte. */
void log_command(char kind, pid_t process, pid_t parent, const char *program, char *const words[]) {
    char text[MAX_COMMAND];
    int saved = errno;
    long found = syscall(SYS_getcwd, text, PATH_MAX);
    size_t length = found > 0 ? (size_t)found : (*text = 0, 1);
    for (int at = -1; at < 0 || (words && words[at]); at++) {
        const char *word = at < 0 ? program : words[at];
        size_t size = strlen(word) + 1;
        /* A word is never cut, since half of a secret could not be masked. */
        if (size > sizeof text - length) break;
        memcpy(text + length, word, size);
        length += size;
    }
    log_record(kind, process, parent, is_shell, 0, text, length);
    errno = saved;
}

/* Whether it is one of the system's own files, which every program reads and no step makes. */
int is_system_file(const char *path) {
    static const char *const FOLDERS[] = {"/bin/", "/include/", "/lib/", "/lib64/", "/libexec/", "/sbin/"};
    if (!strncmp(path, "/etc/", 5) || !strncmp(path, "/sys/", 5) || !strncmp(path, "/usr/share/", 11)) return 1;
    path += !strncmp(path, "/usr/local/", 11) ? 10 : !strncmp(path, "/usr/", 5) ? 4 : 0;
    for (size_t at = 0; at < sizeof FOLDERS / sizeof *FOLDERS; at++) {
        if (!strncmp(path, FOLDERS[at], strlen(FOLDERS[at]))) return 1;
    }
    return 0;
}
