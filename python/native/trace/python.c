/* Starts a Python interpreter again under the scanner, before any of its own code has run.
 *
 * It stays the same process, so its id, parent, signals and streams are those of a plain run. If
 * anything here fails, the interpreter goes on as it is.
 */
#include "trace.h"

#include <poll.h>
#include <sys/wait.h>

/* How long an interpreter waits for agentlog, which is alive but does not answer. */
#define PATIENCE_MS 30000

static int is_scannable_python(int count, char **words) {
    if (count < 2 || strncmp(basename(words[0]), "python", 6)) return 0;
    const char *(*version_of)(void) = (const char *(*)(void))dlsym(RTLD_DEFAULT, "Py_GetVersion");
    /* A failed look-up must not be found by the program's own `dlerror`. */
    if (!version_of) return dlerror(), 0;
    const char *version = version_of();
    return !strncmp(version, "3.", 2) && atoi(version + 2) >= 10 && atoi(version + 2) <= 14;
}

static char *in_folder(const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

/* Makes a named pipe for this process, and opens it to read. */
static int make_pipe(const char *end, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%d.%s", folder, getpid(), end);
    return mkfifo(path, 0600) ? -1 : open_unlogged(path, O_RDONLY | O_NONBLOCK);
}

/* Runs the scanner's first code in place of the script. `flags` of the words are Python's own. */
static void exec_scanner(int count, char **words, int flags, int input) {
    char path[PATH_MAX], code[2048], descriptor[16], preload[2 * sizeof library], *changed[count + 4];
    ssize_t length = read_file_start(in_folder("bootstrap.py", path), code, sizeof code - 1);
    if (length <= 0 || flags >= count) return;
    code[length] = 0;
    snprintf(descriptor, sizeof descriptor, "%d", input);
    char **next = mempcpy(changed, words, (size_t)(flags + 1) * sizeof *words);
    *next++ = "-c", *next++ = code, *next++ = descriptor;
    /* The script's name stays on the command line, where `ps` and `pkill` look for it. */
    memcpy(next, words + flags + 1, (size_t)(count - flags) * sizeof *words);
    snprintf(preload, sizeof preload, "%s/watch.so:%s", folder, library);
    read_own_program(path);
    exec_with_preload(preload, path, changed);
}

/* Asks the agentlog that reads the log to scan this interpreter. Its answer is one byte: 0 for no,
 * and otherwise one more than the number of Python's own flags. */
static void ask_to_be_scanned(int count, char **words) {
    char path[PATH_MAX], input_path[PATH_MAX], output_path[PATH_MAX], answer = 0;
    /* This fails unless agentlog has the other end open, and shows an error once it no longer has. */
    int host = open_unlogged(in_folder("wake", path), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (host < 0) return;
    int input = make_pipe("in", input_path), held = make_pipe("out", output_path);
    int output = held < 0 ? -1 : open_unlogged(output_path, O_WRONLY);
    int watch_log = (int)syscall(SYS_memfd_create, "agentlog", 0);
    /* A program that was started without a standard stream must find its number free. */
    if (input > 2 && output > 2 && watch_log > 2 && !fcntl(watch_log, F_SETFL, O_APPEND)) {
        snprintf(path, sizeof path, "%d", watch_log);
        log_own('Q', output, 0, path);
        struct pollfd awaited[] = {{input, POLLIN, 0}, {host, 0, 0}};
        if (syscall(SYS_write, host, "", 1) > 0 || errno == EAGAIN) poll(awaited, 2, PATIENCE_MS);
        if (awaited[0].revents & POLLIN) syscall(SYS_read, input, &answer, 1);
    }
    syscall(SYS_unlinkat, AT_FDCWD, input_path, 0);
    syscall(SYS_unlinkat, AT_FDCWD, output_path, 0);
    close_unlogged(held);
    close_unlogged(host);
    if (answer > 0 && !fcntl(input, F_SETFL, 0)) exec_scanner(count, words, answer - 1, input);
    close_unlogged(input);
    close_unlogged(output);
    close_unlogged(watch_log);
}

/* In a new process: runs the script `start`, apart from the interpreter's streams and signals. */
static void become_host(int count, char **words, int output) {
    char script[PATH_MAX], process[16], *line[count + 4];
    snprintf(process, sizeof process, "%d", getppid());
    if (fork()) _exit(0);
    setsid();
    dup2(output, 1);
    int nothing = open_unlogged("/dev/null", O_RDWR);
    dup2(nothing, 0);
    dup2(nothing, 2);
    /* Whoever waits for a pipe of the interpreter's to close must not wait for this process too. */
    for (int descriptor = 3; descriptor < 1024; descriptor++) close_unlogged(descriptor);
    line[0] = "sh", line[1] = in_folder("start", script), line[2] = process;
    memcpy(line + 3, words, (size_t)(count + 1) * sizeof *words);
    exec_with_preload(NULL, "/bin/sh", line);
    _exit(1);
}

/* No command is being traced, so this starts an agentlog for the interpreter. If that will record
 * it, it prints the path of another copy of this library, under which the interpreter starts again. */
static void start_host(int count, char **words) {
    char path[PATH_MAX], answer[sizeof library] = "";
    int ends[2];
    if (access(in_folder("start", path), R_OK) || pipe2(ends, O_CLOEXEC)) return;
    pid_t child = fork();
    if (child == 0) become_host(count, words, ends[1]);
    close_unlogged(ends[1]);
    if (child > 0) waitpid(child, NULL, 0);
    struct pollfd awaited = {ends[0], POLLIN, 0};
    if (poll(&awaited, 1, PATIENCE_MS) > 0) syscall(SYS_read, ends[0], answer, sizeof answer - 1);
    close_unlogged(ends[0]);
    char *end = strchr(answer, '\n');
    if (!end) return;
    *end = 0;
    read_own_program(path);
    exec_with_preload(answer, path, words);
}

void hand_python_over(int count, char **words) {
    if (is_scannable_python(count, words)) (has_log ? ask_to_be_scanned : start_host)(count, words);
}
