/* Logs how processes start and end, and passes the library on to each program that can load it. */
#include "trace.h"

#include <link.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PRELOAD "LD_PRELOAD="

/* The loader that this library was loaded by. One of another C library could not load it. */
static char loader[256];
static pid_t forking;

/* AddressSanitizer refuses to start behind a preloaded library, unless it is told that this is meant. */
const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

/* The value of the entry that begins with `start`, which is "NAME=". */
static const char *value_in(char *const variables[], const char *start) {
    for (; variables && *variables; variables++) {
        if (!strncmp(*variables, start, strlen(start))) return *variables + strlen(start);
    }
    return NULL;
}

static const char *preload_in(char *const variables[]) {
    return value_in(variables, PRELOAD);
}

/* Takes the libraries in our folder out of LD_PRELOAD. The list of variables is replaced and not
 * changed, since some runtimes look for more behind its end. */
static void hide_from_environment(void) {
    const char *old = preload_in(environ);
    size_t count = 0, kept = 0, entries = 0;
    if (!old) return;
    while (environ[count]) count++;
    /* From `malloc`, a leak checker would report this as the program's. */
    size_t size = (count + 1) * sizeof *environ + sizeof PRELOAD + strlen(old);
    char **variables = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (variables == MAP_FAILED) return;
    char *others = (char *)(variables + count + 1), *end = stpcpy(others, PRELOAD);
    for (const char *entry = old;; entry++) {
        size_t length = strcspn(entry, ": ");
        if (strncmp(entry, folder, strlen(folder)) || entry[strlen(folder)] != '/') {
            if (entries++) *end++ = entry[-1];
            end = mempcpy(end, entry, length);
        }
        if (!*(entry += length)) break;
    }
    *end = 0;
    for (size_t at = 0; at < count; at++) {
        int is_preload = environ[at] + strlen(PRELOAD) == old;
        if (!is_preload || entries) variables[kept++] = is_preload ? others : environ[at];
    }
    environ = variables;
}

/* What a program does with a preloaded library. */
enum Loading { LOADS_IT, IGNORES_IT, CANNOT_LOAD_IT };

static enum Loading loading_of(const char *path, int scripts_left) {
    union {
        char bytes[2048];
        ElfW(Ehdr) header;
    } start;
    struct stat found;
    ssize_t length = read_file_start(path, start.bytes, sizeof start - 1);
    if (length < 0 || stat(path, &found) || found.st_mode & (S_ISUID | S_ISGID)) return CANNOT_LOAD_IT;
    start.bytes[length] = 0;
    if (!strncmp(start.bytes, "#!", 2)) {
        char *interpreter = start.bytes + 2 + strspn(start.bytes + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = 0;
        return scripts_left ? loading_of(interpreter, scripts_left - 1) : CANNOT_LOAD_IT;
    }
    /* Any other text is given to a shell. */
    if (length < (ssize_t)sizeof start.header || memcmp(start.bytes, ELFMAG, SELFMAG)) return LOADS_IT;
    if (start.header.e_phentsize != sizeof(ElfW(Phdr))) return CANNOT_LOAD_IT;
    for (size_t at = 0; at < start.header.e_phnum; at++) {
        ElfW(Phdr) segment;
        size_t offset = start.header.e_phoff + at * sizeof segment;
        if (offset > (size_t)length - sizeof segment) return CANNOT_LOAD_IT;
        memcpy(&segment, start.bytes + offset, sizeof segment);
        if (segment.p_type != PT_INTERP) continue;
        char name[sizeof loader] = "";
        int file = open_unlogged(path, O_RDONLY | O_CLOEXEC);
        ssize_t size = pread(file, name, sizeof name - 1, (off_t)segment.p_offset);
        close_unlogged(file);
        struct stat ours, theirs;
        int is_ours = size > 0 && !stat(name, &theirs) && !stat(loader, &ours) && ours.st_ino == theirs.st_ino;
        return is_ours ? LOADS_IT : CANNOT_LOAD_IT;
    }
    /* It is linked statically, and may yet start programs that are not. */
    return IGNORES_IT;
}

/* Sets `found` to the file that starting `name` would run. It is empty if there is none. */
static void find_program(const char *name, int searches, char found[PATH_MAX]) {
    /* A call of `getenv` would be watched, and count for the script. */
    const char *path = searches && !strchr(name, '/') ? value_in(environ, "PATH=") ?: "/bin:/usr/bin" : "";
    for (;; path++) {
        int length = (int)strcspn(path, ":");
        struct stat file;
        snprintf(found, PATH_MAX, "%.*s%s%s", length, path, length ? "/" : "", name);
        if (!access(found, X_OK) && !stat(found, &file) && S_ISREG(file.st_mode)) return;
        if (!*(path += length)) break;
    }
    *found = 0;
}

/* One way to start a program. */
struct Start {
    const char *name;
    /* Whether `name` is looked for on the PATH. */
    int searches;
    char *const *words, *const *variables;
    /* Set for `posix_spawn`, with the two after it. Otherwise this process becomes the program. */
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* The length of the first of `libraries`, if that is the scanner's watcher, which is passed as a descriptor.
 * It has to stay first: it tells Python's own calls by their caller, and behind us they would all be ours. */
static int watcher_length(const char *libraries) {
    static const char DESCRIPTOR[] = "/proc/self/fd/";
    return libraries && !strncmp(libraries, DESCRIPTOR, strlen(DESCRIPTOR)) ? (int)strcspn(libraries, ": ") : 0;
}

/* Starts the program with `preload` before any libraries that it was to preload anyway, but for the watcher. */
static int start_with(const char *preload, const struct Start *start) {
    const char *others = preload_in(start->variables);
    size_t count = 0, kept = 0;
    while (preload && start->variables && start->variables[count]) count++;
    char *added[count + 2], entry[sizeof PRELOAD + (preload ? strlen(preload) + 1 + strlen(others ?: "") : 0)];
    if (preload) {
        int first = watcher_length(others);
        if (first) {
            snprintf(entry, sizeof entry, PRELOAD "%.*s:%s%s", first, others, preload, others + first);
        } else {
            snprintf(entry, sizeof entry, PRELOAD "%s%s%s", preload, others ? ":" : "", others ?: "");
        }
        for (size_t at = 0; at < count; at++) {
            added[kept++] = start->variables[at] + strlen(PRELOAD) == others ? entry : start->variables[at];
        }
        if (!others) added[kept++] = entry;
        added[kept] = NULL;
    }
    char *const *variables = preload ? added : start->variables;
    if (!start->child) {
        return (start->searches ? REAL(execvpe) : REAL(execve))(start->name, start->words, variables);
    }
    return (start->searches ? REAL(posix_spawnp) : REAL(posix_spawn))(
        start->child, start->name, start->actions, start->attributes, start->words, variables);
}

int exec_with_preload(const char *preload, const char *path, char *const words[]) {
    return start_with(preload, &(struct Start){.name = path, .words = words, .variables = environ});
}

/* Whether a child may be given the library. It is gone once its command has ended, and a run inside
 * that command has a copy of its own. */
static int is_for_child(char *const variables[]) {
    const char *others = preload_in(variables);
    return *library && !(others && strstr(others, LIBRARY_NAME)) && !access(library, R_OK);
}

static int start_program(struct Start start) {
    char program[PATH_MAX] = "";
    int saved = errno;
    forget_last_stream();
    if (start.name) find_program(start.name, start.searches, program);
    enum Loading loading = *program && is_for_child(start.variables) ? loading_of(program, 4) : CANNOT_LOAD_IT;
    int is_unseen = *program && loading != LOADS_IT;
    if (is_unseen && !start.child) {
        log_command('X', getpid(), getppid(), program, start.words);
        log_inherited_streams();
    }
    errno = saved;
    int result = start_with(loading == CANNOT_LOAD_IT ? NULL : library, &start);
    if (is_unseen && start.child && result == 0) log_command('X', *start.child, getpid(), program, start.words);
    return result;
}

int execve(const char *path, char *const words[], char *const variables[]) {
    return start_program((struct Start){.name = path, .words = words, .variables = variables});
}

int execvpe(const char *name, char *const words[], char *const variables[]) {
    return start_program((struct Start){.name = name, .searches = 1, .words = words, .variables = variables});
}

int execv(const char *path, char *const words[]) {
    return start_program((struct Start){.name = path, .words = words, .variables = environ});
}

int execvp(const char *name, char *const words[]) {
    return start_program((struct Start){.name = name, .searches = 1, .words = words, .variables = environ});
}

/* Gathers the arguments from `first` on into `words`, and leaves `rest` after them. */
#define GATHER_WORDS \
    va_list rest; \
    size_t count = 1; \
    va_start(rest, first); \
    while (va_arg(rest, char *)) count++; \
    va_end(rest); \
    char *words[count + 1]; \
    words[0] = (char *)first; \
    va_start(rest, first); \
    for (size_t at = 1; at <= count; at++) words[at] = va_arg(rest, char *)

int execl(const char *path, const char *first, ...) {
    GATHER_WORDS;
    va_end(rest);
    return execv(path, words);
}

int execlp(const char *name, const char *first, ...) {
    GATHER_WORDS;
    va_end(rest);
    return execvp(name, words);
}

int execle(const char *path, const char *first, ...) {
    GATHER_WORDS;
    char *const *variables = va_arg(rest, char *const *);
    va_end(rest);
    return execve(path, words, variables);
}

#define SPAWN(function, searches) \
    int function(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions, \
                 const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) { \
        pid_t unwanted; \
        return start_program( \
            (struct Start){name, searches, words, variables, child ?: &unwanted, actions, attributes}); \
    }

SPAWN(posix_spawn, 0)
SPAWN(posix_spawnp, 1)

/* The C library starts the shell for `system` and `popen` where no wrapper sees it. So that shell is
 * told to become another, which has the library. Returns NULL if the command is to stay as it is. */
static char *through_traced_shell(const char *command) {
    static const char FORMAT[] = PRELOAD "\"%s${LD_PRELOAD+:$LD_PRELOAD}\" exec /bin/sh -c '";
    /* A command has to fit in one argument, also once it is quoted. */
    int is_possible = command && strlen(command) < 30000 && is_for_child(environ);
    char *line = is_possible ? malloc(sizeof FORMAT + sizeof library + 4 * strlen(command) + 8) : NULL;
    if (!line) return NULL;
    char *end = line + sprintf(line, FORMAT, library);
    for (; *command; command++) {
        end = *command == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, command, 1);
    }
    strcpy(end, "' sh");
    return line;
}

int system(const char *command) {
    char *line = through_traced_shell(command);
    int status = REAL(system)(line ?: command);
    free(line);
    return status;
}

FILE *popen(const char *command, const char *mode) {
    char *line = through_traced_shell(command);
    FILE *stream = REAL(popen)(line ?: command, mode);
    if (stream) log_stream(*mode == 'r' ? 'I' : 'O', fileno(stream));
    free(line);
    return stream;
}

/* A is the exit code, as a shell would give it. */
static pid_t waited(pid_t child, int found, int *status) {
    if (child > 0 && status) *status = found;
    if (child > 0 && (WIFEXITED(found) || WIFSIGNALED(found))) {
        log_record('E', child, 0, WIFEXITED(found) ? WEXITSTATUS(found) : 128 + WTERMSIG(found), 0, "", 0);
    }
    return child;
}

#define WAIT(call) \
    { \
        int found = 0; \
        pid_t ended = call; \
        return waited(ended, found, status); \
    }

pid_t wait(int *status) WAIT(REAL(wait)(&found))
pid_t waitpid(pid_t child, int *status, int options) WAIT(REAL(waitpid)(child, &found, options))
pid_t wait3(int *status, int options, struct rusage *usage) WAIT(REAL(wait3)(&found, options, usage))
pid_t wait4(pid_t child, int *status, int options, struct rusage *usage)
    WAIT(REAL(wait4)(child, &found, options, usage))

/* The loader opens libraries where no wrapper sees it, so they are listed at the end. */
static int log_library(struct dl_phdr_info *object, size_t size, void *unused) {
    char path[PATH_MAX];
    (void)size, (void)unused;
    const char *name = object->dlpi_name;
    if (strchr(name, '/') && !(*name == '/' && is_system_file(name)) && realpath(name, path)) {
        log_own('r', 0, 0, path);
    }
    return 0;
}

static void at_exit(int code, void *unused) {
    (void)unused;
    if (logs_files && !is_shell) dl_iterate_phdr(log_library, NULL);
    log_own('E', code & 255, 0, "");
}

void _exit(int code) {
    log_own('E', code & 255, 0, "");
    for (;;) syscall(SYS_exit_group, code);
}

static void before_fork(void) {
    forking = getpid();
    forget_last_stream();
}

static void in_forked_child(void) {
    logs_files = has_log;
    log_record('F', getpid(), forking, is_shell, 0, "", 0);
}

static int find_loader(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    if (object->dlpi_addr == getauxval(AT_BASE)) snprintf(loader, sizeof loader, "%s", object->dlpi_name);
    return 0;
}

static int names_shell(const char *program) {
    static const char *const SHELLS[] = {"ash", "bash", "dash", "ksh", "mksh", "sh", "zsh"};
    const char *name = strrchr(program, '/');
    for (size_t at = 0; name && at < sizeof SHELLS / sizeof *SHELLS; at++) {
        if (!strcmp(name + 1, SHELLS[at])) return 1;
    }
    return 0;
}

__attribute__((constructor)) static void at_start(int count, char **words) {
    char program[PATH_MAX];
    int saved = errno, has_scanner = 0;
    Dl_info own;
    if (!dladdr(library, &own) || !strchr(own.dli_fname, '/') || strlen(own.dli_fname) >= MAX_FOLDER) return;
    strcpy(library, own.dli_fname);
    *strrchr(strcpy(folder, library), '/') = 0;
    dl_iterate_phdr(find_loader, NULL);
    hide_from_environment();
    snprintf(program, sizeof program, "%s/log", folder);
    has_log = !access(program, W_OK);
    read_own_program(program);
    is_shell = names_shell(program);
    for (int at = 2; at < count; at++) {
        has_scanner |= !strcmp(words[at - 1], "-c") && strstr(words[at], "<agentlog_scanner.boot>");
    }
    if (has_log) {
        pthread_atfork(before_fork, NULL, in_forked_child);
        on_exit(at_exit, NULL);
    }
    if (has_scanner) {
        /* A launcher such as pyenv's has the same words. */
        if (dlsym(RTLD_DEFAULT, "Py_IsInitialized")) log_record('P', getpid(), getppid(), 0, 0, "", 0);
    } else {
        logs_files = has_log;
        if (has_log) log_command('S', getpid(), getppid(), program, words);
        log_inherited_streams();
        hand_python_over(count, words);
    }
    errno = saved;
}
