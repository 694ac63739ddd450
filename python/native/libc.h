/* What both preloaded libraries need in order to build and run on any glibc from 2.17 on.
 *
 * Include it before any other header. The C library that a process runs on may be newer than the
 * one that the library was built with, and the kernel older than either.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef O_TMPFILE
#define O_TMPFILE (020000000 | O_DIRECTORY)
#endif

/* On these, the kernel's `struct stat` is the C library's, and its newer calls have known numbers. */
#if defined __x86_64__ && defined __LP64__
#define CALL_NUMBER(x86_64, aarch64) x86_64
#elif defined __aarch64__ && defined __LP64__
#define CALL_NUMBER(x86_64, aarch64) aarch64
#endif

#ifdef CALL_NUMBER
#ifndef SYS_renameat2
#define SYS_renameat2 CALL_NUMBER(316, 276)
#endif
#ifndef SYS_memfd_create
#define SYS_memfd_create CALL_NUMBER(319, 279)
#endif
#ifndef SYS_statx
#define SYS_statx CALL_NUMBER(332, 291)
#endif
#endif

/* Finds the function that a wrapper stands in front of, or NULL if this C library has none.
 *
 * Before glibc 2.36, `dlsym` gives the oldest version of a function that has several, and that one
 * behaves differently. Those functions are listed here with the version that programs are linked to.
 */
static inline void *find_next(const char *name) {
    int saved = errno;
    void *next = dlsym(RTLD_NEXT, name);
#ifdef __GLIBC__
    const char *version = !strcmp(name, "realpath")              ? "GLIBC_2.3"
                          : !strncmp(name, "posix_spawn", 11) ? "GLIBC_2.15"
                                                              : NULL;
    /* Where glibc began later, as on aarch64, there is one version and it has another name. */
    void *newest = next && version ? dlvsym(RTLD_NEXT, name, version) : NULL;
    Dl_info of_next, of_newest;
    /* Another preloaded library may lie between this one and glibc, and must not be passed over. */
    if (newest && dladdr(next, &of_next) && dladdr(newest, &of_newest) &&
        of_next.dli_fbase == of_newest.dli_fbase) {
        next = newest;
    }
    if (version && !newest) dlerror();
#endif
    /* A failed look-up must not be found by the program's own `dlerror`. */
    if (!next) dlerror();
    errno = saved;
    return next;
}

#define REAL(name) \
    ({ \
        static void *real; \
        static int is_known; \
        if (!__atomic_load_n(&is_known, __ATOMIC_ACQUIRE)) { \
            real = find_next(#name); \
            __atomic_store_n(&is_known, 1, __ATOMIC_RELEASE); \
        } \
        (__typeof__(&name))real; \
    })

/* `fstatat`, seen by no wrapper of ours. Before glibc 2.33 there is no function of that name. */
static inline int stat_unwrapped(int dir, const char *path, struct stat *found, int flags) {
#ifdef CALL_NUMBER
    return (int)syscall(SYS_newfstatat, dir, path, found, flags);
#else
    return REAL(fstatat) ? REAL(fstatat)(dir, path, found, flags) : (errno = ENOSYS, -1);
#endif
}
