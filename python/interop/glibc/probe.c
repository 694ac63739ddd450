/* A native library that calls the functions whose form depends on the version of glibc, and prints
 * what each gave. It is run in a folder that has the file `data` and the executable text `bare`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Where `struct statx` has the size, counted in 64-bit words. Older headers lack the type. */
#define STATX_SIZE_WORD 5

static void spawn(const char *label, __typeof__(posix_spawn) *start, char *program) {
    pid_t child;
    int status = -1;
    fflush(stdout);
    if (!start(&child, program, NULL, NULL, (char *[]){program, "child", NULL}, environ)) {
        waitpid(child, &status, 0);
    }
    printf("%s: %s\n", label, status ? "refused" : "ran");
}

/* Looks for newer functions by name, as Rust's standard library does. Any that is found must work. */
static void use_newer_functions(void) {
    const char *names[] = {"stat", "stat64", "lstat", "lstat64", "fstatat", "fstatat64"};
    int all_work = 1;
    for (int at = 0; at < 6; at++) {
        struct stat found = {0};
        void *function = dlsym(RTLD_DEFAULT, names[at]);
        if (function && at < 4) ((__typeof__(&stat))function)("data", &found);
        if (function && at >= 4) ((__typeof__(&fstatat))function)(AT_FDCWD, "data", &found, 0);
        all_work &= !function || found.st_size == 5;
    }
    long long words[32] = {0};
    int (*statx)(int, const char *, int, unsigned, void *) = dlsym(RTLD_DEFAULT, "statx");
    if (statx && statx(AT_FDCWD, "data", 0, 0x7ff, words)) all_work &= errno == ENOSYS;
    else if (statx) all_work &= words[STATX_SIZE_WORD] == 5;
    int (*renameat2)(int, const char *, int, const char *, unsigned) = dlsym(RTLD_DEFAULT, "renameat2");
    all_work &= !(renameat2 ? renameat2(AT_FDCWD, "made", AT_FDCWD, "moved", 0) : rename("made", "moved"));
    printf("newer functions work: %d\n", all_work);
}

void probe(char *child) {
    char *whole = realpath("data", NULL);
    printf("realpath: %s\n", whole ? strrchr(whole, '/') : strerror(errno));
    printf("dlerror: %s\n", dlerror() ?: "none");
    struct stat found = {0};
    printf("stat: %d %d %d\n", stat("by-stat", &found), lstat("by-lstat", &found),
           fstatat(AT_FDCWD, "by-fstatat", &found, 0));
    fclose(fopen("data", "r"));
    close(open("made", O_WRONLY | O_CREAT | O_TRUNC, 0600));
    use_newer_functions();
    /* The oldest versions of these hand a file that is no program to a shell. */
    spawn("posix_spawn of text", posix_spawn, "./bare");
    spawn("posix_spawnp of text", posix_spawnp, "./bare");
    spawn("posix_spawn", posix_spawn, child);
    setenv("PROBE_SET", "new", 1);
    printf("getenv: %s %s %s\n", getenv("PROBE"), secure_getenv("PROBE_SET"), getenv("PROBE_UNSET") ?: "-");
    fflush(stdout);
}
